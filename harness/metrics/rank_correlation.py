"""Spearman's correlation over several sets of ratings, with an interval."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from harness.metrics.intervals import TAIL
from harness.metrics.statistic import Array

RESAMPLES = 2000
NO_SPREAD = 1e-9


@dataclass(frozen=True)
class RankCorrelation:
    """None where either side has no spread."""

    rho: float | None
    low: float | None = None
    high: float | None = None


def rank_correlation(
    one: Sequence[float],
    other: Sequence[float],
    sets: Sequence[str],
    dialogues: Sequence[str],
    given: Sequence[float] | None = None,
) -> RankCorrelation:
    """Values are ranked within their set, and then pooled. With `given`, it is the partial correlation.

    The interval is of percentiles, over resamples of each set's dialogues.
    """
    columns = np.array([one, other, *([] if given is None else [given])], np.float64).T
    rows: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (name, dialogue) in enumerate(zip(sets, dialogues, strict=True)):
        rows[name][dialogue].append(row)
    groups = [list(each.values()) for each in rows.values()]

    def rho(chosen: Sequence[Sequence[list[int]]]) -> float:
        return _correlation(np.concatenate([_ranks(columns[np.concatenate(each)]) for each in chosen]))

    if not groups or np.isnan(value := rho(groups)):
        return RankCorrelation(None)
    dice = np.random.default_rng(0)
    draws = [
        rho([[each[at] for at in dice.integers(len(each), size=len(each))] for each in groups])
        for _ in range(RESAMPLES)
    ]
    if max(map(len, groups)) < 2 or np.isnan(draws).mean() > TAIL:
        return RankCorrelation(value)
    low, high = np.nanquantile(draws, [TAIL, 1 - TAIL])
    return RankCorrelation(value, float(low), float(high))


def _ranks(columns: Array) -> Array:
    """Centred, and on one scale whatever the size of the set."""
    return np.asarray(rankdata(columns, axis=0) / (len(columns) + 1) - 0.5)


def _correlation(ranks: Array) -> float:
    """Of the first two columns, less whatever a third explains."""
    pair, given = ranks[:, :2], ranks[:, 2:]
    if given.any():
        pair = pair - given @ np.linalg.lstsq(given, pair, rcond=None)[0]
    spread = np.linalg.norm(pair, axis=0)
    return float(pair[:, 0] @ pair[:, 1] / spread.prod()) if spread.min() > NO_SPREAD else np.nan
