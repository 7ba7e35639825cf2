"""The paired test between systems that answered the same dialogues, for `harness compare` and the leaderboard.

It is the jackknife over dialogues, which for a mean is Student's paired test. All that it needs of a run is how far
the score would fall without each dialogue, so runs that were shared without their text can be tested too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from math import isfinite
from statistics import fmean
from typing import TypeVar

import numpy as np

from harness.metrics.intervals import ROUNDING, TAIL, Error, combined, counted_dialogues, dialogue_sums, gap
from harness.metrics.statistic import Array, Statistic

LEVEL = 2 * TAIL
DIGITS = 6
STORED_PRECISION = 1e-4
"""As a part of a difference. A smaller error comes from rounding the shifts."""
BEYOND_NOISE = 1.1

Key = TypeVar("Key")
Shifts = list[float | None]
"""A number per dialogue, and None where the metric counts none of its turns. Empty if there can be no test."""


@dataclass(frozen=True)
class Measured:
    """One run's score."""

    value: float | None
    shifts: Shifts
    margin: float | None = None
    """Of its own interval. A test is never much surer of the score than that."""
    bounds: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Tests:
    """System i less system j, as [systems, systems]. NaN where there is no value, interval or test."""

    means: Array
    """[systems]"""
    difference: Array
    low: Array
    high: Array
    p: Array
    """Two-sided, and below 0.05 just when the interval excludes zero."""


def leave_one_out(statistic: Statistic, dialogues: Sequence[str]) -> Shifts:
    """How far the score would fall without each dialogue, in the order of their sorted ids."""
    counted = counted_dialogues(statistic, dialogues)
    if len(counted) < 2:
        return []
    sums = dialogue_sums(statistic, dialogues, counted)
    total = sums.sum(axis=0)
    shifts = combined(statistic, total) - combined(statistic, total - sums)
    if not np.isfinite(shifts).all():
        return []
    rounded = {name: float(f"{shift:.{DIGITS}g}") for name, shift in zip(counted, shifts, strict=True)}
    return [rounded.get(name) for name in sorted(set(dialogues))]


def paired_tests(systems: Sequence[Sequence[Measured]]) -> Tests:
    """Every system against every other. Each is the mean of its seeds, whose spread adds to the dialogues' error."""
    from scipy.special import stdtr, stdtrit

    values = [np.array([seed.value for seed in seeds] or [None], np.float64) for seeds in systems]
    means = np.array([each.mean() for each in values])
    difference = gap(means[:, None], means)
    of_dialogues, dialogues = _over_dialogues(systems)
    of_seeds, seed_freedom = np.array([astuple(Error.of_seeds(list(each))) for each in values], np.float64).T
    variance = of_dialogues + _both(of_seeds)
    with np.errstate(divide="ignore", invalid="ignore"):
        welch = variance**2 / (of_dialogues**2 / (dialogues - 1) + _both(of_seeds**2 / seed_freedom))
        error, freedom, size = np.sqrt(variance), np.where(variance > 0, welch, dialogues - 1), np.abs(difference)
        p, margin = 2 * stdtr(freedom, -size / error), stdtrit(freedom, 1 - TAIL) * error
    # Where every dialogue differs alike, a sign test is left, and a few that agree prove no certainty.
    is_alike = error < STORED_PRECISION * size
    p = np.select([is_alike, (size == 0) & np.isfinite(error)], [0.5**freedom, 1.0], p)
    margin = np.where(is_alike, np.where(p < LEVEL, 0, np.nan), margin)
    # Two shares of 0 or 100% leave no error, yet other dialogues could part them. Their own bounds say how many.
    reach = np.array([_unmoved_margin(seeds) for seeds in systems])
    margin = np.where(margin == 0, np.where(size == 0, np.maximum.outer(reach, reach), _both(reach)), margin)
    lowest = np.array([min((seed.bounds[0] for seed in seeds), default=np.nan) for seeds in systems])
    highest = np.array([max((seed.bounds[1] for seed in seeds), default=np.nan) for seeds in systems])
    most = highest[:, None] - lowest
    return Tests(means, difference, np.maximum(difference - margin, -most.T), np.minimum(difference + margin, most), p)


def paired_test(a: Sequence[Measured], b: Sequence[Measured]) -> dict[str, float | None]:
    """A against B, under the names that a comparison stores."""
    tests = paired_tests([a, b])
    of_pair = {"value": tests.difference, "low": tests.low, "high": tests.high, "p": tests.p}
    found = {"a": tests.means[0], "b": tests.means[1]} | {name: each[0, 1] for name, each in of_pair.items()}
    return {name: float(each) if isfinite(each) else None for name, each in found.items()}


def holm(p_values: Mapping[Key, float | None]) -> dict[Key, float]:
    """Those that have a value, adjusted so that the chance of any false finding among them stays within the level."""
    tested = {key: float(p) for key, p in p_values.items() if p is not None and isfinite(p)}
    adjusted, highest = {}, 0.0
    for place, key in enumerate(sorted(tested, key=tested.__getitem__)):
        adjusted[key] = highest = min(1.0, max(highest, tested[key] * (len(tested) - place)))
    return adjusted


def _over_dialogues(systems: Sequence[Sequence[Measured]]) -> tuple[Array, Array]:
    """The jackknife's variance of each difference, and the number of dialogues that either side counts."""
    from scipy.spatial.distance import cdist

    width = max((len(seed.shifts) for seeds in systems for seed in seeds), default=0)
    shifts, counted, unseen = np.zeros((len(systems), width)), np.zeros((len(systems), width)), np.zeros(len(systems))
    for place, seeds in enumerate(systems):
        if seeds and all(seed.shifts for seed in seeds):
            own = np.array([_widened(seed) for seed in seeds])
            shifts[place], counted[place] = np.nan_to_num(own).mean(axis=0), np.isfinite(own).any(axis=0)
            unseen[place] = Error.behind(_unmoved_margin(seeds), int(counted[place].sum())).variance
    testable, total = counted.sum(axis=1) > 0, shifts.sum(axis=1)
    n = np.where(np.outer(testable, testable), _both(counted.sum(axis=1)) - counted @ counted.T, np.nan)
    variance = np.maximum(cdist(shifts, shifts, "sqeuclidean") - (total[:, None] - total) ** 2 / n, 0) * (n - 1) / n
    return variance + np.where(variance > 0, _both(unseen), 0), n


def _unmoved_margin(seeds: Sequence[Measured]) -> float:
    """No dialogue moves a share of 0 or 100%, yet it has an interval. Zero for a score that some dialogue moves."""
    is_unmoved = seeds and not any(any(seed.shifts) for seed in seeds)
    return fmean(seed.margin or 0 for seed in seeds) if is_unmoved else 0


def _widened(run: Measured) -> Array:
    """The jackknife understates the error of a jumpy metric, such as bias. Its own interval shows by how much."""
    shifts = np.array(run.shifts, np.float64)
    freedom = int(np.isfinite(shifts).sum()) - 1
    margin = Error(float(np.nanvar(shifts)) * freedom, freedom).margin
    if run.margin is None or margin < ROUNDING or run.margin < BEYOND_NOISE * margin:
        return shifts
    return shifts * run.margin / margin


def _both(each: Array) -> Array:
    return each[:, None] + each
