"""Bradley-Terry ratings from a judge's verdicts on many pairs of systems."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.leaderboard.privacy import public_text
from harness.leaderboard.schema import Rating
from harness.metrics.intervals import Error, resampled_totals
from harness.metrics.statistic import Array
from harness.runs.results.eligibility import takes_a_rank
from harness.runs.results.schema import Metric
from harness.runs.results.summary import doubts
from harness.studies.comparing.schema import Comparison, System

MEAN_RATING = 1000
POINTS_PER_LOGIT = 400 / np.log(10)
RESAMPLES = 1000
MAX_STEPS = 100


def distinct(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """B against A repeats A against B, so only the one with more pairs is kept."""
    kept: dict[tuple[str, frozenset[str]], Comparison] = {}
    for each in comparisons:
        key = public_text(str(each.judge)), frozenset("".join(side.runs + side.replies) for side in (each.a, each.b))
        kept[key] = max(kept.get(key, each), each, key=lambda comparison: comparison.examples)
    return list(kept.values())


def fit_ratings(comparisons: Sequence[Comparison]) -> list[list[Rating]]:
    """Systems are rated together only if one judge compared them, directly or through others."""
    from scipy.cluster.hierarchy import DisjointSet

    usable = [
        each
        for each in comparisons
        if each.a.configuration != each.b.configuration and each.metrics["win"].value is not None
    ]
    linked = DisjointSet((each.judge, side.configuration) for each in usable for side in (each.a, each.b))
    for each in usable:
        linked.merge((each.judge, each.a.configuration), (each.judge, each.b.configuration))
    leagues: defaultdict[object, list[Comparison]] = defaultdict(list)
    for each in usable:
        leagues[linked[each.judge, each.a.configuration]].append(each)
    return list(map(_rate, leagues.values()))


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


def _rate(comparisons: Sequence[Comparison]) -> list[Rating]:
    from scipy.sparse.csgraph import connected_components

    players = list(dict.fromkeys(side.configuration for each in comparisons for side in (each.a, each.b)))
    wins = _wins_by_dialogue(comparisons, players)
    total, dialogues = wins.sum(axis=0), len(wins)
    # One more tie between each two that met keeps an unbeaten system's rating finite.
    prior = 0.5 * (total + total.T > 0)
    resampled = resampled_totals(wins.reshape(dialogues, -1), RESAMPLES).reshape(-1, *total.shape)
    is_bounded = dialogues > 1 and connected_components(total, connection="strong")[0] == 1
    shared = ["unbeaten"] if dialogues > 1 and not is_bounded else []
    # Ratings are relative, so one pair moves them all.
    shared += ["order_dependent"] * any("order_dependent" in each.metrics["win"].flags for each in comparisons)
    ratings = [_unrated(player, comparisons, dialogues, shared) for player in players]
    ranked = np.array([takes_a_rank(each.rating.flags) for each in ratings])
    points, draws = (_points(games + prior, ranked) for games in (total, resampled))
    for place, rating in enumerate(each.rating for each in ratings):
        rating.value = value = float(points[place])
        if is_bounded and np.ptp(draws[:, place]) > 1e-6:  # nothing but ties is no proof of equality
            margin = Error.of_dialogues(draws[:, place], dialogues).margin
            rating.low, rating.high = value - margin, value + margin
    return [ratings[place] for place in np.lexsort((-points, ~ranked))]


def _points(wins: Array, ranked: Array) -> Array:
    """The mean is over the systems that take a rank, so that the others do not shift them."""
    found = POINTS_PER_LOGIT * strengths(wins)
    return np.asarray(MEAN_RATING + found - (found[..., ranked].mean(axis=-1, keepdims=True) if ranked.any() else 0))


def _unrated(player: str, comparisons: Sequence[Comparison], dialogues: int, shared: Sequence[str]) -> Rating:
    """All but the value and its interval."""
    played = [(each, side) for each in comparisons for side in (each.a, each.b) if side.configuration == player]
    pairs, unscored = (sum(getattr(each.metrics["win"], count) for each, _ in played) for count in ("n", "unscored"))
    system = _pooled([side for _, side in played])
    rating = Metric(
        value=None,
        low=None,
        high=None,
        n=pairs,
        unscored=unscored,
        flags=list(dict.fromkeys([*shared, *system.flags, *doubts(MEAN_RATING, dialogues, pairs, unscored)])),
        signature=f"{comparisons[0].judge}|bradley-terry|ties:half|scale:elo",
        better="higher",
    )
    return Rating(system=system, rating=rating)


def _wins_by_dialogue(comparisons: Sequence[Comparison], players: Sequence[str]) -> Array:
    """[dialogues, winner, loser]. A tie is half a win for each."""
    rows = {name: row for row, name in enumerate(sorted({name for each in comparisons for name in each.outcomes}))}
    wins = np.zeros((len(rows), len(players), len(players)))
    for each in comparisons:
        a, b = players.index(each.a.configuration), players.index(each.b.configuration)
        for dialogue, (won, tied, lost) in each.outcomes.items():
            wins[rows[dialogue], [a, b], [b, a]] += won + tied / 2, lost + tied / 2
    return wins


def _pooled(seeds: Sequence[System]) -> System:
    lists = ("runs", "replies", "seeds", "flags")
    joined = {name: list(dict.fromkeys(item for system in seeds for item in getattr(system, name))) for name in lists}
    return seeds[0].model_copy(update=joined)
