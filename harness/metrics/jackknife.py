"""An interval for a metric that can only be computed whole, and too slowly for a thousand resamples."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.core.hashing import digest
from harness.core.records import Sample
from harness.metrics.statistic import Statistic

GROUPS = 30


def jackknife(samples: Sequence[Sample], measure: Callable[[Sequence[Sample]], float], signature: str) -> Statistic:
    """Leave out each of up to 30 groups of whole dialogues.

    A group's influence is put on one of its turns, so that resampling dialogues gives the jackknife's error.
    """
    from scipy.special import stdtrit

    value = measure(samples)
    dialogues = sorted({sample.dialogue for sample in samples}, key=digest)
    n, size = len(dialogues), min(GROUPS, len(dialogues))
    counts = np.zeros((len(samples), 1))
    if size > 1:
        group_of = {dialogue: place % size for place, dialogue in enumerate(dialogues)}
        groups = [group_of[sample.dialogue] for sample in samples]
        without = np.array(
            [measure([s for s, own in zip(samples, groups, strict=True) if own != out]) for out in range(size)]
        )
        # The interval has the groups' degrees of freedom, and needs no correction for few dialogues.
        scale = np.sqrt((size - 1) / size * (n - 1) / n) * stdtrit(size - 1, 0.975) / stdtrit(n - 1, 0.975)
        counts[[groups.index(group) for group in range(size)], 0] = scale * (without.mean() - without)
    offset = value - counts.sum()
    return Statistic(counts, lambda sums: offset + sums[..., 0], signature)
