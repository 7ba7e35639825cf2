"""Group finished runs so that only like is ranked with like."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.config.options import flatten
from harness.errors import DataError, unknown
from harness.hashing import digest
from harness.leaderboard.cells import heading
from harness.runs.folder import RunFolder
from harness.runs.schema import Metric, Result, RunConfig


@dataclass(frozen=True)
class Entry:
    config: RunConfig
    result: Result

    @property
    def protocol(self) -> dict[str, Any] | None:
        """What a method was allowed to see and how it decoded. None for runs that called no model."""
        settings = self.config.settings
        if settings.decoding is None:
            return None
        return flatten({"task": {"background": settings.task.get("background")}, "decoding": settings.decoding})


class Row(BaseModel):
    """`metrics` is keyed by the board's columns, and each column has one signature."""

    name: str
    metrics: dict[str, Metric]
    is_floor: bool = False
    model: str | None = None
    seed: int | None = None
    flagged_turns: dict[str, int] = {}
    folder: Path | None = None


class Board(BaseModel):
    title: str
    examples: int
    protocol: dict[str, Any]
    """The settings that keep this board apart from others on the same turns."""
    columns: list[str]
    rows: list[Row]


def find_runs(paths: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """The finished runs under some folders, and why each of the others was skipped."""
    for path in paths:
        if not path.is_dir():
            raise DataError(f"There is no folder at {path}. `harness run` writes runs under runs/.")
    folders: dict[Path, Path] = {}
    for path in paths:
        for config in sorted(path.rglob("config.json"), key=lambda file: (len(file.parts), file)):
            # Saved models inside a run have a config.json of their own.
            if not any(parent in folders for parent in config.resolve().parents):
                folders[config.parent.resolve()] = config.parent
    entries, skipped = [], {}
    for folder in map(RunFolder, folders.values()):
        try:
            described, result = folder.config(), folder.result()
            if result is None:
                raise DataError("It is unfinished. Run its command again to resume it.")
            entries.append(Entry(described, result))
        except DataError as error:
            skipped[str(folder.path)] = str(error)
    if not entries:
        reasons = "".join(f"\n{folder}: {why}" for folder, why in skipped.items())
        raise DataError(f"There are no finished runs in {', '.join(map(str, paths))}.{reasons}")
    return entries, skipped


def build_boards(entries: Sequence[Entry], sort: str) -> list[Board]:
    same_turns: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        same_turns[entry.config.settings.task["name"], entry.config.settings.turns.sha256].append(entry)
    boards = [board for key in sorted(same_turns) for board in _boards_on_same_turns(same_turns[key])]
    columns = {column for board in boards for column in board.columns}
    if sort not in columns:
        raise unknown("metric", sort, columns)
    for board in boards:
        board.rows.sort(key=lambda row: _rank(row.metrics.get(sort)))
    return boards


def _boards_on_same_turns(entries: Sequence[Entry]) -> list[Board]:
    """A board per protocol. Runs that have none, such as outputs made elsewhere, join each."""
    protocols = list({digest(entry.protocol): entry.protocol for entry in entries if entry.protocol}.values()) or [{}]
    differing = [key for key in protocols[0] if any(other.get(key) != protocols[0][key] for other in protocols)]
    return [
        _board(
            [entry for entry in entries if entry.protocol in (None, protocol)],
            {key: protocol.get(key) for key in differing},
        )
        for protocol in protocols
    ]


def _board(entries: Sequence[Entry], protocol: dict[str, Any]) -> Board:
    columns: dict[tuple[str, str], str] = {}

    def by_column(metrics: dict[str, Metric]) -> dict[str, Metric]:
        for name, metric in metrics.items():
            if (key := (name.partition("/")[0], metric.signature)) not in columns:
                columns[key] = f"{name}/{len(columns) + 1}" if name in columns.values() else name
        return {columns[name.partition("/")[0], metric.signature]: metric for name, metric in metrics.items()}

    rows = []
    floors: dict[str, Row] = {}
    for entry in entries:
        settings, result = entry.config.settings, entry.result
        metrics = by_column(result.metrics)
        for name, scores in result.floors.items():
            floors.setdefault(name, Row(name=name, metrics={}, is_floor=True)).metrics.update(by_column(scores))
        if settings.method["name"] not in result.floors:
            model = settings.models.get("responder", {}).get("name")
            rows.append(
                Row(
                    name=entry.config.name,
                    metrics=metrics,
                    model=model,
                    seed=settings.seed,
                    flagged_turns=result.flags,
                    folder=result.folder,
                )
            )
    first = entries[0]
    return Board(
        title=heading(first.config, first.result),
        examples=first.result.examples,
        protocol=protocol,
        columns=list(columns.values()),
        rows=[*rows, *floors.values()],
    )


def _rank(metric: Metric | None) -> float:
    if metric is None or metric.value is None:
        return float("inf")
    return metric.value if metric.better == "lower" else -metric.value
