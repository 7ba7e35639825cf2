"""Bradley-Terry ratings from a judge's verdicts on many pairs of systems."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.leaderboard.privacy import public_text
from harness.leaderboard.schema import Rating
from harness.metrics.bradley_terry import MEAN_RATING, elo_ratings, has_unbeaten
from harness.metrics.statistic import Array
from harness.runs.results.eligibility import takes_a_rank
from harness.runs.results.schema import Metric
from harness.runs.results.summary import doubts
from harness.studies.comparing.schema import Comparison, System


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


def _rate(comparisons: Sequence[Comparison]) -> list[Rating]:
    players = list(dict.fromkeys(side.configuration for each in comparisons for side in (each.a, each.b)))
    wins = _wins_by_dialogue(comparisons, players)
    shared = ["unbeaten"] if len(wins) > 1 and has_unbeaten(wins) else []
    # Ratings are relative, so one pair moves them all.
    shared += ["order_dependent"] * any("order_dependent" in each.metrics["win"].flags for each in comparisons)
    ratings = [_unrated(player, comparisons, len(wins), shared) for player in players]
    ranked = np.array([takes_a_rank(each.rating.flags) for each in ratings])
    points, margins = elo_ratings(wins, ranked)
    for rating, value, margin in zip((each.rating for each in ratings), points.tolist(), margins, strict=True):
        rating.value = value
        if margin is not None:
            rating.low, rating.high = value - margin, value + margin
    return [ratings[place] for place in np.lexsort((-points, ~ranked))]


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
