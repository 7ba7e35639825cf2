"""Group finished runs so that only like is ranked with like."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from harness.errors import unknown
from harness.hashing import digest
from harness.leaderboard.cells import heading
from harness.leaderboard.entries import Entry
from harness.leaderboard.ratings import distinct, fit_ratings
from harness.leaderboard.schema import Board, Match, Row
from harness.leaderboard.seeds import aggregate
from harness.runs.schema import Metric, family
from harness.runs.seeds import configuration_id, replicate_id

USUAL_ORDER = ("bleu2", "return", "rounds")


def build_boards(entries: Sequence[Entry], sort: str | None) -> list[Board]:
    """A board that lacks the metric to `sort` by takes the first usual one that it has."""
    same_turns: defaultdict[tuple[str, str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        settings = entry.config.settings
        same_turns[settings.task["name"], settings.turns.sha256, settings.simulation].append(entry)
    boards = [board for key in sorted(same_turns) for board in _boards_on_same_turns(same_turns[key])]
    columns = {column for board in boards for column in board.columns}
    if sort and sort not in columns:
        raise unknown("metric", sort, columns)
    for board in boards:
        scored = {name for row in board.rows for name, metric in row.metrics.items() if metric.value is not None}
        board.sort = next((name for name in (sort, *USUAL_ORDER) if name and name in scored), "")
        board.rows = board.in_order(board.rows)
    return boards


def _boards_on_same_turns(entries: Sequence[Entry]) -> list[Board]:
    """A board per protocol. Runs that have none, such as outputs made elsewhere, join each."""
    stated = [protocol for entry in entries if (protocol := entry.config.settings.protocol)]
    protocols = list({digest(protocol): protocol for protocol in stated}.values()) or [{}]
    differing = [key for key in protocols[0] if any(other.get(key) != protocols[0][key] for other in protocols)]
    return [
        _board(
            [entry for entry in entries if entry.config.settings.protocol in (None, protocol)],
            {key: protocol.get(key) for key in differing},
        )
        for protocol in protocols
    ]


def _board(entries: Sequence[Entry], protocol: dict[str, Any]) -> Board:
    columns: dict[tuple[str, str], str] = {}

    def by_column(metrics: dict[str, Metric]) -> dict[str, Metric]:
        for name, metric in metrics.items():
            if (key := (family(name), metric.signature)) not in columns:
                columns[key] = f"{name}/{len(columns) + 1}" if name in columns.values() else name
        return {columns[family(name), metric.signature]: metric for name, metric in metrics.items()}

    rows = []
    floors: dict[str, Row] = {}
    seeds: defaultdict[str | None, dict[str, Row]] = defaultdict(dict)
    for entry in entries:
        settings, result = entry.config.settings, entry.result
        metrics = by_column(result.metrics)
        for name, scores in result.floors.items():
            floors.setdefault(name, Row(name=name, metrics={}, is_floor=True)).metrics.update(by_column(scores))
        if settings.method["name"] not in result.floors:
            row = Row(
                name=entry.config.name,
                metrics=metrics,
                model=settings.responder,
                seed=settings.seed,
                flagged_turns=result.flags,
                folder=result.folder,
                turns=result.examples,
                configuration=configuration_id(entry.config),
            )
            rows.append(row)
            replicates, replicate = seeds[row.configuration], replicate_id(entry.config)
            replicates[replicate] = max(replicates.get(replicate, row), row, key=lambda copy: len(copy.metrics))
    first = entries[0]
    judged = distinct([comparison for entry in entries for comparison in entry.comparisons])
    return Board(
        title=heading(first.config, first.result),
        examples=first.result.examples,
        protocol=protocol,
        columns=list(columns.values()),
        rows=[*rows, *floors.values()],
        aggregates=[aggregate(list(each.values()), first.result.dialogues) for each in seeds.values() if len(each) > 1],
        comparisons=[
            Match(a=each.a, b=each.b, judge=str(each.judge), pairs=each.examples, metrics=each.metrics, file=each.file)
            for each in judged
        ],
        ratings=fit_ratings(judged),
    )
