"""How well the predicted strategies match the gold ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harness.core.hashing import digest
from harness.core.parsing import label_key
from harness.core.records import Sample
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Array, Scoring, Statistic

SWEEPS = 20
PSEUDO_COUNT = 1e-6  # keeps Kang et al.'s update defined; adding a half would move the result
NOISE_DRAWS = 200
NOISE_QUANTILE = 0.95


@scorer("accuracy", better="higher")
def accuracy(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The share of gold-labelled turns whose strategy is right. An invalid one is wrong."""

    def combine(confusion: Array) -> Array:
        return np.asarray(100 * np.trace(confusion, axis1=-2, axis2=-1) / confusion.sum(axis=(-2, -1)))

    return _over_confusion(samples, scoring.strategies, combine, "invalid:wrong|scale:100", 100)


@scorer("macro_f1", better="higher")
def macro_f1(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The mean F1 over the task's whole list of strategies."""

    def combine(confusion: Array) -> Array:
        hits = np.diagonal(confusion, axis1=-2, axis2=-1)
        mentions = confusion.sum(axis=-1) + confusion.sum(axis=-2)[..., :-1]
        return np.asarray(100 * (2 * hits / np.maximum(mentions, 1)).mean(axis=-1))

    return _over_confusion(samples, scoring.strategies, combine, "invalid:miss|agg:macro|scale:100", 100)


@scorer("bias", better="lower")
def bias(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The spread of Bradley-Terry preferences among the strategies (Kang et al., 2024)."""
    valid = [sample for sample in samples if sample.gold_strategy and sample.strategy in scoring.strategies]
    used = {label for sample in valid for label in (sample.strategy, sample.gold_strategy)}
    present = [index for index, label in enumerate(scoring.strategies) if label in used]

    def among_present(confusion: Array) -> Array:
        return confusion[..., present, :][..., present]

    def combine(confusion: Array) -> Array:
        return np.asarray(preferences(among_present(confusion)).std(axis=-1))

    recipe = f"bradley-terry|sweeps:{SWEEPS}|invalid:left-out|scale:mean-1"
    statistic = _over_confusion(samples, scoring.strategies, combine, recipe, np.sqrt(max(len(present) - 1, 0)))
    if len(present) < 2:
        return Statistic.not_applicable(len(samples), statistic.signature)
    size = len(scoring.strategies)
    counts = statistic.counts.copy()
    invalid = counts[:, size :: size + 1].sum(axis=1) > 0
    counts[invalid] = np.nan
    confusion = among_present(np.nansum(counts, axis=0).reshape(size, size + 1))
    return replace(statistic, counts=counts, unscored=int(invalid.sum()), flags=_bias_flags(confusion))


def preferences(confusion: Array) -> Array:
    """Preferences [..., K] with mean 1, from counts [..., gold, predicted].

    Labels are updated in place and in order: updating all at once can oscillate for ever.
    """
    size = confusion.shape[-1]
    wins = (np.swapaxes(confusion, -1, -2) + PSEUDO_COUNT) * (1 - np.eye(size))
    p = np.ones(confusion.shape[:-1])
    for _ in range(SWEEPS):
        for i in range(size):
            pair = p[..., i, None] + p
            p[..., i] = (wins[..., i, :] * p / pair).sum(axis=-1) / (wins[..., :, i] / pair).sum(axis=-1)
        p /= np.exp(np.log(p).mean(axis=-1, keepdims=True))
    return np.asarray(p / p.mean(axis=-1, keepdims=True))


def _bias_flags(confusion: Array) -> tuple[str, ...]:
    from scipy.sparse.csgraph import connected_components

    errors = confusion * (1 - np.eye(len(confusion)))
    if not errors.any():
        return ()
    flags = ["degenerate"] if connected_components(errors, connection="strong")[0] > 1 else []
    # An unbiased predictor confuses each pair of labels as often in one direction as in the other.
    between = np.triu(errors + errors.T).astype(np.int64)
    upper = np.random.default_rng(0).binomial(between, 0.5, (NOISE_DRAWS, *between.shape))
    unbiased = (upper + np.swapaxes(between - upper, -1, -2)).astype(np.float64)
    if preferences(confusion).std() <= np.quantile(preferences(unbiased).std(axis=-1), NOISE_QUANTILE):
        flags.append("near_noise_floor")
    return tuple(flags)


def _over_confusion(
    samples: Sequence[Sample],
    labels: Sequence[str],
    combine: Callable[[Array], Array],
    recipe: str,
    highest: float,
) -> Statistic:
    """A function of the confusion matrix [gold, predicted], whose last column counts invalid predictions.

    A method that names a strategy on some turns is held to it on all, or it could skip the hard ones.
    """
    size = len(labels)
    signature = f"labels:{size}#{digest(list(map(label_key, labels)))[:8]}|{recipe}"
    if not labels or all(sample.strategy is None for sample in samples):
        return Statistic.not_applicable(len(samples), signature)
    places: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    counts = np.zeros((len(samples), size, size + 1))
    for row, sample in enumerate(samples):
        if sample.gold_strategy is None:
            counts[row] = np.nan
        else:
            counts[row, places[sample.gold_strategy], places.get(sample.strategy, size)] = 1
    return Statistic(
        counts.reshape(len(samples), -1),
        lambda sums: combine(sums.reshape(*sums.shape[:-1], size, size + 1)),
        signature,
        (0, highest),
    )
