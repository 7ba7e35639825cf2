"""The paired differences between every two runs on the same turns, for the page that sets them side by side."""

from collections.abc import Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from harness.leaderboard.boards import board_of
from harness.leaderboard.cells import detailed, score_text
from harness.leaderboard.entry import Entry
from harness.leaderboard.schema import BoardRow, compare_rows
from harness.leaderboard.site.data import write_data
from harness.metrics.paired import holm
from harness.runs.results.eligibility import reasons_for_no_rank
from harness.runs.results.replies import REFERENCE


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
    for row, id, against, own in zip(rows, ids, table.transpose(2, 3, 0, 1), competes, strict=True):
        if row.folder:
            adjusted = map(_adjusted, against.tolist(), (own & competes).tolist())
            write_data(site, f"{id}/pairs", dict(zip(ids, adjusted, strict=True)))
    protocols = {entry.folder.path: entry.config.settings.protocol for entry in entries}
    sides = [
        _side(id, row, columns) | {"protocol": protocols[row.folder] if row.folder else None}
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


def _adjusted(metrics: list[list[float]], competing: list[bool]) -> list[list[float | None]]:
    """Each metric's difference, interval and p. Holm's p, which names the better side, is added where both compete."""
    adjusted = holm({place: found[-1] for place, found in enumerate(metrics) if competing[place]})
    return [
        [float(f"{each:.6g}") if isfinite(each) else None for each in (*found, adjusted.get(place, np.nan))]
        for place, found in enumerate(metrics)
    ]


def _side(id: str, row: BoardRow, columns: Sequence[str]) -> dict[str, Any]:
    details = (
        ["floor"] if row.is_floor else [row.model, row.seed and f"seed {row.seed}", "quick" in row.flags and "quick"]
    )
    return {
        "id": id,
        "name": row.name,
        "label": detailed(row.name, row.variant, *details),
        "notes": reasons_for_no_rank(row.metrics.values()),
        "isRun": not row.is_floor,
        "scores": [score_text(row.metrics.get(column)) for column in columns],
    }
