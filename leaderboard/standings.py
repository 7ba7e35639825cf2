"""Where each row stands: in every column, and by its mean win rate over them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.leaderboard.cells import is_minor
from harness.leaderboard.schema import WIN_RATE, Board, BoardRow, Standing, compare_rows
from harness.metrics.intervals import gap
from harness.metrics.paired import LEVEL
from harness.metrics.statistic import Array

Table = NDArray[np.bool_]


def assign_standings(board: Board) -> None:
    rows, columns = board.ranked(), [each for each in board.scored_columns() if board.example(each).better != "neither"]
    leads, p = _contests(board, rows, columns)
    for at, column in enumerate(columns):
        tested = [place for place, row in enumerate(rows) if row.competes_in(column) and row.is_testable(column)]
        tested.sort(key=lambda place: rows[place].value(column) or 0, reverse=board.example(column).better == "higher")
        _rank(rows, tested, (leads[at] > 0) & (p[at] < LEVEL), column)
    # A score that was added to a few runs must not reorder the others.
    methods = [row for row in rows if not row.is_floor] or rows
    main = [
        at
        for at, column in enumerate(columns)
        if not is_minor(column)
        and 2 * sum(row.value(column) is not None for row in methods) > len(methods)
        and np.isfinite(leads[at].diagonal()).sum() > 1
    ]
    board.win_rate_columns = [columns[at] for at in main]
    if main:
        _assign_win_rates(board, rows, leads[main])
        rated = [place for place, row in enumerate(rows) if row.win_rate is not None and row.standings]
        rated.sort(key=lambda place: -(rows[place].win_rate or 0))
        ahead = np.asarray(_significant_leads(leads[main], p[main]).any(axis=0))
        _rank(rows, rated, ahead & ~ahead.T, WIN_RATE)


def significant_differences(
    board: Board, row: BoardRow, other: BoardRow, columns: Sequence[str]
) -> tuple[list[str], list[str]] | None:
    """The columns in which a row is ahead of another, and those in which it is behind. None without any test."""
    leads, p = _contests(board, [row, other], columns)
    if np.isnan(p[:, 0, 1]).all():
        return None
    ahead = _significant_leads(leads, p)
    return [each for each, own in zip(columns, ahead, strict=True) if own[0, 1]], [
        each for each, own in zip(columns, ahead, strict=True) if own[1, 0]
    ]


def head_to_head(board: Board, row: BoardRow, other: BoardRow) -> tuple[int, int, int]:
    """In how many of the main metrics a row is ahead of another, in how many it is behind, and how many they share."""
    leads = _contests(board, [row, other], board.win_rate_columns)[0][:, 0, 1]
    return int((leads > 0).sum()), int((leads < 0).sum()), int(np.isfinite(leads).sum())


def _contests(board: Board, rows: Sequence[BoardRow], columns: Sequence[str]) -> tuple[Array, Array]:
    """By how much row i is better than row j, and the p of that, as [columns, i, j]. NaN unless both compete."""
    leads, p = np.empty((2, len(columns), len(rows), len(rows)))
    for at, column in enumerate(columns):
        values = np.array([row.value(column) if row.competes_in(column) else None for row in rows], np.float64)
        absent = np.isnan(values[:, None] + values)
        sign = 1 if board.example(column).better == "higher" else -1
        leads[at] = np.where(absent, np.nan, sign * gap(values[:, None], values))
        p[at] = np.where(absent, np.nan, compare_rows(rows, column).p)
    return leads, p


def _significant_leads(leads: Array, p: Array) -> Table:
    """Holm's method over the columns, for all pairs at once."""
    order = np.argsort(p, axis=0)  # NaN comes last
    left = np.isfinite(p).sum(axis=0) - np.arange(len(p))[:, None, None]
    passed = np.logical_and.accumulate(np.take_along_axis(p, order, axis=0) * left < LEVEL, axis=0)
    return np.asarray(np.take_along_axis(passed, order.argsort(axis=0), axis=0) & (leads > 0))


def _assign_win_rates(board: Board, rows: Sequence[BoardRow], leads: Array) -> None:
    """A row that competes in under half of the metrics gets none, or it could lead by lacking its weak ones."""
    metrics = [board.namesakes.get(column, column) for column in board.win_rate_columns]
    for place, row in enumerate(rows):
        against = np.delete(leads[:, place], place, axis=1)
        own = np.flatnonzero(np.isfinite(against).any(axis=1))
        if 2 * len({metrics[at] for at in own}) >= len(set(metrics)):
            shares = np.nanmean((np.sign(against[own]) + 1) / 2, axis=1)
            row.win_rate, row.win_rate_metrics = round(100 * float(shares.mean()), 9), len(own)


def _rank(rows: Sequence[BoardRow], best_first: Sequence[int], beats: Table, column: str) -> None:
    """Going down, rows share a rank until one comes that any of them beats."""
    ahead, rank = np.triu(beats[np.ix_(best_first, best_first)], 1), 1
    for place, index in enumerate(best_first):
        rank = place + 1 if ahead[rank - 1 : place, place].any() else rank
        first, last = 1 + int(ahead[:, place].sum()), len(best_first) - int(ahead[place].sum())
        rows[index].standings[column] = Standing(rank=rank, first=first, last=last)
