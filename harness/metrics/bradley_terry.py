"""Ratings on the Elo scale, from how often each system beat each other."""

import numpy as np

from harness.metrics.intervals import Error, resampled_totals
from harness.metrics.statistic import Array

MEAN_RATING = 1000
POINTS_PER_LOGIT = 400 / np.log(10)
RESAMPLES = 1000
MAX_STEPS = 100


def elo_ratings(wins: Array, ranked: Array) -> tuple[Array, list[float | None]]:
    """Each system's rating and its interval's margin, from wins [dialogues, winner, loser]."""
    total, dialogues = wins.sum(axis=0), len(wins)
    # One more tie between each two that met keeps an unbeaten system's rating finite.
    prior = 0.5 * (total + total.T > 0)
    points = _points(total + prior, ranked)
    if dialogues < 2 or has_unbeaten(wins):
        return points, [None] * len(points)
    resampled = resampled_totals(wins.reshape(dialogues, -1), RESAMPLES).reshape(-1, *total.shape)
    draws = _points(resampled + prior, ranked).T
    # Nothing but ties is no proof of equality.
    return points, [Error.of_dialogues(each, dialogues).margin if np.ptp(each) > 1e-6 else None for each in draws]


def has_unbeaten(wins: Array) -> bool:
    """Whether some systems never lost to or tied with the rest, which leaves their lead without a bound."""
    from scipy.sparse.csgraph import connected_components

    return bool(connected_components(wins.sum(axis=0), connection="strong")[0] > 1)


def strengths(wins: Array) -> Array:
    """Log-strengths [..., K] with mean 0, by Newton's method, from how often i beat j [..., K, K]."""
    size = wins.shape[-1]
    games, found = wins + np.swapaxes(wins, -1, -2), np.zeros(wins.shape[:-1])
    for _ in range(MAX_STEPS):
        chances = 1 / (1 + np.exp(found[..., None, :] - found[..., :, None]))
        weights = games * chances * (1 - chances)
        curvature = weights.sum(axis=-1)[..., None] * np.eye(size) - weights + 1  # the 1 holds the mean at 0
        step = np.linalg.solve(curvature, (wins - games * chances).sum(axis=-1)[..., None])[..., 0]
        found += step / np.maximum(1, np.abs(step).max(axis=-1, keepdims=True))
        if np.abs(step).max() < 1e-9:
            break
    return found


def _points(wins: Array, ranked: Array) -> Array:
    """The mean is over the systems that take a rank, so that the others do not shift them."""
    found = POINTS_PER_LOGIT * strengths(wins)
    return np.asarray(MEAN_RATING + found - (found[..., ranked].mean(axis=-1, keepdims=True) if ranked.any() else 0))
