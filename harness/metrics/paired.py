"""The difference in a corpus metric between two systems that answered the same dialogues."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from harness.metrics.intervals import ROUNDING, Error, combined, counted_dialogues, dialogue_sums, gap, resampled_totals
from harness.metrics.statistic import Array, Statistic

LEVEL = 0.05


@dataclass(frozen=True)
class Measured:
    """One run's statistic, and the dialogue of each of its rows."""

    statistic: Statistic
    dialogues: Sequence[str]


@dataclass(frozen=True)
class Paired:
    """A − B. A side with several seeds stands for their mean."""

    a: float | None
    b: float | None
    value: float | None
    dialogues: int
    low: float | None = None
    high: float | None = None
    p: float | None = None


def paired_difference(a: Sequence[Measured], b: Sequence[Measured], resamples: int) -> Paired:
    """Recompute every run's metric on the same resamples of dialogues, and add each side's spread over seeds."""
    names = sorted({name for run in (*a, *b) for name in counted_dialogues(run.statistic, run.dialogues)})
    sums = [[(run.statistic, dialogue_sums(run.statistic, run.dialogues, names)) for run in side] for side in (a, b)]
    values = [[_value(statistic, table) for statistic, table in side] for side in sums]
    mean_a, mean_b = (fmean(side) if np.isfinite(side).all() else None for side in values)
    if mean_a is None or mean_b is None:
        return Paired(mean_a, mean_b, None, len(names))
    difference = float(gap(mean_a, mean_b))
    found = Paired(mean_a, mean_b, difference, len(names))
    if len(names) < 2:
        return found
    draws_a, draws_b = (
        np.mean([combined(statistic, resampled_totals(table, resamples)) for statistic, table in side], axis=0)
        for side in sums
    )
    error = Error.of_dialogues(draws_a - draws_b, len(names)) + Error.of_seeds(values[0]) + Error.of_seeds(values[1])
    p, (lowest, highest) = p_value(difference, error), a[0].statistic.bounds
    if difference and error.margin < ROUNDING and p >= LEVEL:  # a few dialogues that agree prove no certainty
        return replace(found, p=p)
    low, high = max(lowest - highest, difference - error.margin), min(highest - lowest, difference + error.margin)
    return replace(found, low=low, high=high, p=p)


def p_value(difference: float, error: Error) -> float:
    """Two-sided, and below 0.05 just when the interval excludes zero."""
    from scipy.special import stdtr

    if difference == 0:
        return 1.0
    if np.sqrt(error.variance) < ROUNDING:  # every dialogue differs alike, which leaves a sign test
        return float(0.5**error.freedom)
    return float(2 * stdtr(error.freedom, -abs(difference) / np.sqrt(error.variance)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them all stays within the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(each)) for each in adjusted]


def _value(statistic: Statistic, sums: Array) -> float:
    return float(combined(statistic, sums.sum(axis=0))) if statistic.counted.any() else np.nan
