"""Estimates and 95% intervals. Turns of one dialogue are alike, so whole dialogues are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.metrics.statistic import Array, Statistic, is_share

RESAMPLING_SEED = 0
RESAMPLES_AT_ONCE = 100
ROUNDING = 1e-9
NEGLIGIBLE = 1e-5
"""As a part of the value. Bias's pseudo-counts move it by less, and no table prints as much."""
TAIL = 0.025
ENOUGH_OUTCOMES = 10


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None
    high: float | None
    turns: int
    dialogues: int


@dataclass(frozen=True)
class Error:
    """A squared standard error, and its degrees of freedom."""

    variance: float
    freedom: float

    @classmethod
    def of_dialogues(cls, resampled: Array, dialogues: int) -> "Error":
        return cls(float(np.nanvar(resampled, ddof=1)) * dialogues / (dialogues - 1), dialogues - 1)

    @classmethod
    def of_seeds(cls, values: Sequence[float]) -> "Error":
        seeds = len(values)
        return cls(float(np.var(values, ddof=1)) / seeds, seeds - 1) if seeds > 1 else cls(0, 1)

    @classmethod
    def behind(cls, margin: float, dialogues: int) -> "Error":
        return cls((margin / cls(1, dialogues - 1).margin) ** 2, dialogues - 1)

    def __add__(self, other: "Error") -> "Error":
        """Welch and Satterthwaite's sum of independent errors."""
        if not self.variance or not other.variance:
            return other if other.variance else self
        variance = self.variance + other.variance
        return Error(variance, 1 / sum((each.variance / variance) ** 2 / each.freedom for each in (self, other)))

    @property
    def margin(self) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, 0.975) * np.sqrt(self.variance))


def estimate(statistic: Statistic, dialogues: Sequence[str], resamples: int) -> Estimate:
    """The value ± t × the bootstrap standard error × sqrt(n / (n − 1)), for n dialogues.

    Percentile intervals are too narrow with few dialogues, above all for bias.
    """
    names = counted_dialogues(statistic, dialogues)
    n, turns = len(names), int(statistic.counted.sum())
    sums = dialogue_sums(statistic, dialogues, names)
    value = float(combined(statistic, sums.sum(axis=0))) if n else np.nan
    if not np.isfinite(value):
        return Estimate(None, None, None, turns, n)
    if n < 2:
        return Estimate(value, None, None, turns, n)
    margin = Error.of_dialogues(combined(statistic, resampled_totals(sums, resamples)), n).margin
    lowest, highest = statistic.bounds
    low, high = value - margin, value + margin
    if is_share(statistic.signature) and 0 <= value <= 100:
        low, high = _of_a_rare_share(value, margin, n, turns) or (low, high)
    return Estimate(value, max(lowest, low), min(highest, high), turns, n)


def _of_a_rare_share(percent: float, margin: float, dialogues: int, turns: int) -> tuple[float, float] | None:
    """Korn and Graubard's interval: Clopper and Pearson's, for the independent trials that the turns are worth.

    None if there are enough successes and failures for a symmetric interval to cover the truth.
    """
    from scipy.special import betaincinv, ndtri

    worth = percent * (100 - percent) * (ndtri(TAIL) / max(margin, ROUNDING)) ** 2
    trials = float(np.clip(worth, dialogues, turns))
    hits, misses = trials * percent / 100, trials * (100 - percent) / 100
    if min(hits, misses) > ENOUGH_OUTCOMES - ROUNDING:
        return None
    low = betaincinv(hits, misses + 1, TAIL) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if misses else 1
    return 100 * float(low), 100 * float(high)


def is_bound_of_a_share(part: float) -> bool:
    """Whether this part of a range is Clopper and Pearson's bound for some number of dialogues."""
    return 0 < part < 1 and abs((np.log(TAIL) / np.log1p(-part) + 0.5) % 1 - 0.5) < 1e-6


def gap(one: Array | float, other: Array | float) -> Array:
    """One less the other, and zero where only arithmetic parts them."""
    size = np.maximum(np.abs(one), np.abs(other))
    difference = np.subtract(one, other)
    return np.where(np.abs(difference) <= ROUNDING + NEGLIGIBLE * size, 0.0, difference)


def counted_dialogues(statistic: Statistic, dialogues: Sequence[str]) -> list[str]:
    return sorted({dialogue for dialogue, counted in zip(dialogues, statistic.counted, strict=True) if counted})


def dialogue_sums(statistic: Statistic, dialogues: Sequence[str], names: Sequence[str]) -> Array:
    """[names, columns], where `names` has every dialogue with a counted turn."""
    places, counted = {name: place for place, name in enumerate(names)}, statistic.counted
    rows = np.array([places.get(dialogue, -1) for dialogue in dialogues], np.intp)
    sums = np.zeros((len(names), statistic.counts.shape[1]))
    np.add.at(sums, rows[counted], statistic.counts[counted])
    return sums


def resampled_totals(sums: Array, resamples: int) -> Array:
    """[resamples, columns]. The draws depend only on the number of dialogues, so two systems' are paired."""
    random, n = np.random.default_rng(RESAMPLING_SEED), len(sums)
    sizes = [min(RESAMPLES_AT_ONCE, resamples - done) for done in range(0, resamples, RESAMPLES_AT_ONCE)]
    return np.concatenate([random.multinomial(n, np.full(n, 1 / n), size) @ sums for size in sizes])


def combined(statistic: Statistic, sums: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return statistic.combine(sums)
