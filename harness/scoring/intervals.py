"""Estimates and 95% intervals. Turns of one dialogue are alike, so whole dialogues are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.scoring.statistic import Array, Statistic

RESAMPLING_SEED = 0
RESAMPLES_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None
    high: float | None
    turns: int
    dialogues: int


def estimate(statistic: Statistic, dialogues: Sequence[str], resamples: int) -> Estimate:
    """The value ± t × the bootstrap standard error × sqrt(n / (n − 1)), for n dialogues.

    Percentile intervals are too narrow with few dialogues, above all for bias.
    """
    from scipy.special import stdtrit

    counted = ~np.isnan(statistic.counts).any(axis=1)
    names, rows = np.unique(np.array(dialogues)[counted], return_inverse=True)
    n, turns = len(names), int(counted.sum())
    sums = np.zeros((n, statistic.counts.shape[1]))
    np.add.at(sums, rows, statistic.counts[counted])
    value = float(_combine(statistic, sums.sum(axis=0))) if n else np.nan
    if not np.isfinite(value):
        return Estimate(None, None, None, turns, n)
    if n < 2:
        return Estimate(value, None, None, turns, n)
    random = np.random.default_rng(RESAMPLING_SEED)
    sizes = [min(RESAMPLES_AT_ONCE, resamples - done) for done in range(0, resamples, RESAMPLES_AT_ONCE)]
    totals = np.concatenate([random.multinomial(n, np.full(n, 1 / n), size) @ sums for size in sizes])
    error = np.nanstd(_combine(statistic, totals), ddof=1)
    margin = float(stdtrit(n - 1, 0.975) * error * np.sqrt(n / (n - 1)))
    lowest, highest = statistic.bounds
    return Estimate(value, max(lowest, value - margin), min(highest, value + margin), turns, n)


def _combine(statistic: Statistic, sums: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return statistic.combine(sums)
