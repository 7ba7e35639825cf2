"""How a method that tags its replies, such as CoCT, used its tags."""

from collections.abc import Sequence

import numpy as np

from harness.core.records import Sample
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Scoring, Statistic


@scorer("tags", better="neither")
def tags(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Concept tags per reply."""
    return _ratio(samples, [(len(sample.concepts), 1) for sample in samples], "per:reply", np.inf)


@scorer("tags/off_list", better="neither")
def off_list(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of tags that are on none of the offered lists."""
    types = [[concept.type for concept in sample.concepts if concept.type != "free"] for sample in samples]
    return _ratio(samples, [(100 * each.count("unknown"), len(each)) for each in types], "of:tags|scale:100", 100)


@scorer("tags/untagged", better="neither")
def untagged(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of replies without a tag."""
    return _ratio(samples, [(0 if sample.concepts else 100, 1) for sample in samples], "of:replies|scale:100", 100)


def _ratio(samples: Sequence[Sample], counts: Sequence[tuple[int, int]], signature: str, highest: float) -> Statistic:
    if not any(sample.concepts or "untagged" in sample.flags for sample in samples):
        return Statistic.not_applicable(len(samples), signature)  # the method does not tag at all
    return Statistic(np.array(counts, np.float64), lambda sums: sums[..., 0] / sums[..., 1], signature, (0, highest))
