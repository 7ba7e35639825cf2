"""Paired tests between all the rows of a board, and the ranks that follow from them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from harness.leaderboard.schema import Board, BoardRow, Standing
from harness.metrics.intervals import ROUNDING, Error, gap
from harness.metrics.paired import LEVEL
from harness.metrics.statistic import Array
from harness.runs.results.leave_one_out import Shifts
from harness.runs.results.schema import Metric

STORED_PRECISION = 1e-4
BEYOND_NOISE = 1.1


@dataclass(frozen=True)
class Tests:
    """Row i less row j, as [rows, rows]. NaN where there is no value or no test."""

    difference: Array
    error: Array
    freedom: Array

    @property
    def margin(self) -> Array:
        from scipy.special import stdtrit

        return np.asarray(stdtrit(self.freedom, 1 - LEVEL / 2) * self.error)

    @property
    def p(self) -> Array:
        """As `harness compare` has it: a sign test where every dialogue differs alike."""
        from scipy.special import stdtr

        size = np.abs(self.difference)
        with np.errstate(divide="ignore", invalid="ignore"):
            p = 2 * stdtr(self.freedom, -size / self.error)
        p = np.where(self.error < STORED_PRECISION * size, 0.5**self.freedom, p)
        return np.where((size == 0) & np.isfinite(self.error), 1.0, p)


def paired_tests(rows: Sequence[BoardRow], column: str) -> Tests:
    """The jackknife's error over dialogues, plus each side's spread over seeds with Welch's degrees of freedom."""
    values = np.array([row.value(column) for row in rows], np.float64)
    difference = gap(values[:, None], values)
    shifts = np.full((len(rows), max(len(row.leave_one_out.get(column, ())) for row in rows)), np.nan)
    for place, row in enumerate(rows):
        if own := row.leave_one_out.get(column):
            shifts[place] = np.array(own, np.float64)
    counted, shifts = np.isfinite(shifts).astype(np.float64), np.nan_to_num(shifts)
    testable = counted.any(axis=1)
    dialogues = np.where(testable[:, None] & testable, _both(counted.sum(axis=1)) - counted @ counted.T, np.nan)
    squares = _both((shifts**2).sum(axis=1)) - 2 * shifts @ shifts.T
    total = shifts.sum(axis=1)
    of_dialogues = np.maximum(squares - (total[:, None] - total) ** 2 / dialogues, 0) * (dialogues - 1) / dialogues
    # Where no dialogue differs from another on either side, the sign test stands.
    of_dialogues += np.where(of_dialogues > 0, _both(np.array([_unseen_variance(row, column) for row in rows])), 0)
    of_seeds, seed_freedom = np.array([astuple(row.seed_error(column)) for row in rows], np.float64).T
    variance = of_dialogues + _both(of_seeds)
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = variance**2 / (of_dialogues**2 / (dialogues - 1) + _both(of_seeds**2 / seed_freedom))
    return Tests(difference, np.sqrt(variance), np.where(variance > 0, freedom, dialogues - 1))


def widened(shifts: Shifts, metric: Metric) -> Shifts:
    """The jackknife understates the error of a jumpy metric, such as bias. Its own interval shows by how much."""
    counted = [shift for shift in shifts if shift is not None]
    if len(counted) < 2 or metric.margin is None:
        return shifts
    margin = Error(float(np.var(counted)) * (len(counted) - 1), len(counted) - 1).margin
    if margin < ROUNDING or metric.margin < BEYOND_NOISE * margin:
        return shifts
    return [shift and shift * metric.margin / margin for shift in shifts]


def _unseen_variance(row: BoardRow, column: str) -> float:
    """No dialogue moves a share of 0 or 100%, yet it has an interval, and the test must be no surer than that."""
    shifts = [shift for shift in row.leave_one_out.get(column, ()) if shift is not None]
    if len(shifts) < 2 or any(shifts):
        return 0
    margin = row.metrics[column].margin
    return max(Error.behind(margin, len(shifts)).variance - row.seed_error(column).variance, 0) if margin else 0


def _both(each: Array) -> Array:
    return each[:, None] + each


def assign_standings(board: Board) -> None:
    """Going down, rows share a rank until one comes that any of them beats significantly."""
    candidates = board.ranked()
    for column in board.scored_columns():
        better = board.example(column).better
        rows = [row for row in candidates if row.competes_in(column) and row.leave_one_out.get(column)]
        if better == "neither" or not rows:
            continue
        rows.sort(key=lambda row: row.value(column) or 0, reverse=better == "higher")
        ahead = np.triu(paired_tests(rows, column).p < LEVEL, 1)
        rank = 1
        for place, row in enumerate(rows):
            rank = place + 1 if ahead[rank - 1 : place, place].any() else rank
            first, last = 1 + int(ahead[:, place].sum()), len(rows) - int(ahead[place].sum())
            row.standings[column] = Standing(rank=rank, first=first, last=last)


def rank_text(row: BoardRow, column: str) -> str:
    return str(row.standings[column].rank) if column in row.standings else "–"
