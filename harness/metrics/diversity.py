"""What the replies look like, whatever the references say: their variety, their length and their tags."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.core.records import Sample
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Array, Scoring, Statistic


@scorer("distinct1", better="higher")
def distinct1(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of distinct words among all replies. It falls as the set grows."""
    return _distinct(samples, scoring, 1)


@scorer("distinct2", better="higher")
def distinct2(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of distinct bigrams among all replies. It falls as the set grows."""
    return _distinct(samples, scoring, 2)


def _distinct(samples: Sequence[Sample], scoring: Scoring, order: int) -> Statistic:
    """A resample that repeats a dialogue would lower the share. So each dialogue is credited with the n-grams that
    no other has, and the shared ones are held fixed: the error is then that of leaving dialogues out.
    """
    from nltk import ngrams

    counts = np.zeros((len(samples), 2))
    users: defaultdict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    replies = scoring.tokens.words.split_all([sample.response for sample in samples])
    for row, sample in enumerate(samples):
        for ngram in ngrams(replies[row], order):
            users[ngram].setdefault(sample.dialogue, row)
            counts[row, 1] += 1
    for rows in users.values():
        if len(rows) == 1:
            counts[next(iter(rows.values())), 0] += 1
    shared = len(users) - counts[:, 0].sum()

    def combine(sums: Array) -> Array:
        return np.where(sums[..., 1] > 0, 100 * (shared + sums[..., 0]) / sums[..., 1], 0.0)

    signature = f"{scoring.tokens.words.signature}|agg:pooled|turns:{len(samples)}|scale:100"
    return Statistic(counts, combine, signature, (0, 100))


@scorer("length", better="neither")
def length(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """Mean words per reply, or characters in a language without spaces."""
    lengths = [len(scoring.tokens.length.split(sample.response)) for sample in samples]
    return Statistic.mean(lengths, f"{scoring.tokens.length.signature}|agg:mean", (0, np.inf))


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
