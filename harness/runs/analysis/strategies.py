"""Predicted strategies against the gold ones, label by label."""

from collections.abc import Sequence

import numpy as np

from harness.core.records import INVALID, Sample
from harness.metrics.strategy import preferences
from harness.runs.analysis.schema import Matrix, StrategyScores


def confusion(samples: Sequence[Sample], labels: Sequence[str]) -> Matrix | None:
    pairs = [(each.gold_strategy, each.strategy or INVALID) for each in samples if each.gold_strategy]
    return Matrix.of(pairs, labels, [*labels, INVALID]) if pairs and any(each.strategy for each in samples) else None


def per_strategy(matrix: Matrix) -> dict[str, StrategyScores]:
    counts = np.array(matrix.counts, np.float64)
    valid = counts[:, :-1]
    present = np.flatnonzero(valid.sum(axis=0) + valid.sum(axis=1))
    liking = dict(zip(present, preferences(valid[np.ix_(present, present)]), strict=True)) if len(present) > 1 else {}
    scores = {}
    for place, label in enumerate(matrix.rows):
        hits, support, predicted = counts[place, place], int(counts[place].sum()), int(counts[:, place].sum())
        scores[label] = StrategyScores(
            support=support,
            predicted=predicted,
            precision=_percent(hits, predicted),
            recall=_percent(hits, support),
            f1=_percent(2 * hits, support + predicted),
            preference=liking.get(place),
        )
    return scores


def _percent(part: float, whole: int) -> float | None:
    return 100 * part / whole if whole else None
