"""The Compare page's differences between every two runs. They are those of `harness compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.errors import HarnessError
from harness.engine.concurrency import run_blocking
from harness.leaderboard.boards import board_of
from harness.leaderboard.cells import detailed, score_text
from harness.leaderboard.entry import Entry
from harness.leaderboard.privacy import public_text
from harness.leaderboard.schema import Board, BoardRow, compare_rows
from harness.leaderboard.site.data import write_data
from harness.metrics.paired import holm
from harness.metrics.statistic import Statistic
from harness.runs.results.eligibility import reasons_for_no_rank, takes_a_rank
from harness.runs.results.folder import RunFolder
from harness.runs.results.replies import REFERENCE, Replies
from harness.runs.results.schema import Metric, family
from harness.runs.scoring import free_scorers
from harness.studies.comparing.differences import Column, difference, measure_again
from harness.studies.comparing.schema import Difference

DIGITS = 6


def write_pairs(site: Path, entries: Sequence[Entry], names: Mapping[Path, str]) -> dict[str, Any]:
    """Write each run's differences from the others, and return the sides that a reader may choose."""
    board = board_of(entries, {})
    rows, columns = board.rows, board.scored_columns()
    ids = [names[row.folder] if row.folder else f"floor:{row.name}" for row in rows]
    tests = [compare_rows(rows, column) for column in columns]
    # [A, B, metric, statistic]
    table = np.array([[each.difference, each.low, each.high, each.p] for each in tests]).reshape(
        len(tests), 4, len(rows), len(rows)
    )
    competes = np.array([[row.competes_in(column) for column in columns] for row in rows], bool)
    by_folder = {entry.folder.path: entry for entry in entries}
    matched = _Matched(board, by_folder)
    for place, (row, against) in enumerate(zip(rows, table.transpose(2, 3, 0, 1), strict=True)):
        if row.folder:
            both = (competes[place] & competes).tolist()
            pairs = map(_cells, against.tolist(), both, matched.against(place))
            write_data(site, f"{ids[place]}/pairs", dict(zip(ids, pairs, strict=True)))
    sides = [
        _side(id, row, columns, board) | {"protocol": row.folder and by_folder[row.folder].config.settings.protocol}
        for id, row in zip(ids, rows, strict=True)
    ]
    is_simulated = entries[0].config.settings.is_simulated
    reference = {"id": REFERENCE, "name": REFERENCE, "label": "the corpus's own replies", "isRun": False}
    return {
        "title": board.title,
        "isSimulated": is_simulated,
        "columns": [{"name": column, "better": board.example(column).better} for column in columns],
        "sides": sides if is_simulated else [*sides, reference | {"scores": [], "notes": []}],
    }


class _Matched:
    """Differences where two stored scores rest on different turns, and so must be taken again on those of both."""

    def __init__(self, board: Board, entries: Mapping[Path, Entry]) -> None:
        self._rows, self._columns, self._entries = board.rows, board.scored_columns(), entries
        self._is_simulated = next(iter(entries.values())).config.settings.is_simulated
        self._grounds = [[self._ground(row, column) for column in self._columns] for row in self._rows]
        self._sides: dict[tuple[Path, str | None], Replies] = {}
        self._statistics: dict[tuple[Path, str | None, str], Statistic | None] = {}

    def against(self, place: int) -> list[dict[int, Difference | None]]:
        """For each other row, by column. None where the turns' scores are not at hand."""
        found: list[dict[int, Difference | None]] = []
        for other, theirs in zip(self._rows, self._grounds, strict=True):
            pairs = enumerate(zip(self._grounds[place], theirs, strict=True))
            row, columns = self._rows[place], self._columns
            unlike = [
                at for at, (own, its) in pairs if own and its and (own != its or self._met_another(row, other, at))
            ]
            found.append({at: self._difference(row, other, columns[at]) for at in unlike})
        return found

    def _met_another(self, row: BoardRow, floor: BoardRow, at: int) -> bool:
        """In simulated conversations, a floor plays anew beside each run, and a run is compared with its own."""
        if not (floor.is_floor and self._is_simulated and row.folder):
            return False
        shown, own = floor.metrics[self._columns[at]], self._entries[row.folder].result.floors.get(floor.name, {})
        return bool(own) and shown not in own.values()

    def _ground(self, row: BoardRow, column: str) -> object:
        """Equal for scores that are known to rest on the same turns, and None where that does not matter."""
        metric = row.metrics.get(column)
        if not (metric and metric.n) or family(column) == "bias":  # which is no mean, and so is compared whole
            return None
        if metric.unscored:
            return object()
        counted = [shift is not None for seed in row.measured[column] for shift in seed.shifts]
        return (None if self._is_simulated else metric.n), bytes(counted) if not all(counted) else b""

    def _difference(self, row: BoardRow, other: BoardRow, column: str) -> Difference | None:
        assert row.folder
        if not all(RunFolder(each.folder).samples_file.exists() for each in (row, other) if each.folder):
            return None
        try:
            a, b = (
                self._side(row.folder, None),
                self._side(other.folder or row.folder, None if other.folder else other.name),
            )
            ours, theirs = (
                self._statistic(a, column, row.metrics[column]),
                self._statistic(b, column, other.metrics[column]),
            )
        except (HarnessError, KeyError):  # a run may be damaged, or lack this floor
            return None
        if not (ours and theirs):
            return None
        resamples = a.config.settings.score.options().resamples
        return difference(Column.of([ours, theirs], [row.metrics[column], other.metrics[column]]), [a], [b], resamples)

    def _side(self, folder: Path, floor: str | None) -> Replies:
        if (folder, floor) not in self._sides:
            self._sides[folder, floor] = self._side(folder, None).replaced_by(floor) if floor else _lean(folder)
        return self._sides[folder, floor]

    def _statistic(self, side: Replies, column: str, metric: Metric) -> Statistic | None:
        key = side.folder.path, side.stand_in, column
        if key not in self._statistics:
            self._statistics[key] = _statistic_of(side, family(column), public_text(metric.signature))
        return self._statistics[key]


def _lean(folder: Path) -> Replies:
    """Without its calls, which would fill the memory over many runs."""
    run = Replies.open(folder)
    return replace(run, samples=[replace(sample, calls=(), simulator_calls=()) for sample in run.samples])


def _statistic_of(side: Replies, kind: str, signature: str) -> Statistic | None:
    def is_it(name: str, own: str) -> bool:
        return (family(name), public_text(own)) == (kind, signature)

    settings, scorers = side.config.settings, [each for each in free_scorers() if family(each.name) == kind]
    fresh = run_blocking(measure_again(scorers, side.samples, settings, settings.score.options())) if scorers else {}
    kept = (side.stored(name) for name, metric in side.metrics.items() if is_it(name, metric.signature))
    return next((each for name, each in fresh.items() if is_it(name, each.signature)), None) or next(kept, None)


def _cells(
    found: list[list[float]], competing: list[bool], matched: Mapping[int, Difference | None]
) -> list[list[Any]]:
    """Each metric's difference, interval, p and Holm's p. One that was taken again adds both sides and its count."""
    more: dict[int, dict[str, Any]] = {}
    for at, each in matched.items():
        numbers = (each.value, each.low, each.high, each.p) if each else (None,) * 4
        found[at], competing[at] = np.array(numbers, np.float64).tolist(), bool(each and takes_a_rank(each.flags))
        more[at] = each.model_dump(include={"a", "b", "n", "unscored"}) if each else {"isUnknown": True}
    adjusted = holm({at: numbers[-1] for at, numbers in enumerate(found) if competing[at]})
    return [
        [float(f"{each:.{DIGITS}g}") if isfinite(each) else None for each in (*numbers, adjusted.get(at, np.nan))]
        + ([more[at]] if at in more else [])
        for at, numbers in enumerate(found)
    ]


def _side(id: str, row: BoardRow, columns: Sequence[str], board: Board) -> dict[str, Any]:
    model = row.model and board.model_names()[row.model]
    details = ["floor"] if row.is_floor else [model, row.seed and f"seed {row.seed}", "quick" in row.flags and "quick"]
    return {
        "id": id,
        "name": row.name,
        "label": detailed(row.name, row.variant, *details),
        "notes": reasons_for_no_rank(row.metrics.values()),
        "isRun": not row.is_floor,
        "scores": [score_text(row.metrics.get(column)) for column in columns],
    }
