"""Group finished runs so that only like is ranked with like, with one row for the seeds of a configuration."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, TypeVar

from harness.core.errors import unknown
from harness.core.hashing import digest
from harness.core.options import differences
from harness.core.records import ASSESSOR
from harness.leaderboard.casts import cast_of, contest_id, system_id
from harness.leaderboard.cells import detailed, heading
from harness.leaderboard.entry import Entry, entry_of, on_same_turns, turns_id
from harness.leaderboard.findings import finding, training_budget
from harness.leaderboard.names import Columns, variants
from harness.leaderboard.ratings import distinct, fit_ratings
from harness.leaderboard.schema import WIN_RATE, Aggregate, Board, BoardRow, Match
from harness.leaderboard.standings import assign_standings
from harness.metrics.intervals import Error
from harness.metrics.paired import Measured, Shifts
from harness.runs.results.caveats import learning_notes, tells_nothing_apart
from harness.runs.results.copies import Identity, originals, versions
from harness.runs.results.eligibility import FORMAT_FAILURES, with_failures, without_remarks
from harness.runs.results.schema import Metric, RunConfig
from harness.runs.results.summary import LeaveOneOut, doubts, measured
from harness.studies.comparing.schema import System

USUAL_ORDER = ("bleu2", "success", "episode_reward", "return", "rounds")

Item = TypeVar("Item")
COUNTED_ANEW = (FORMAT_FAILURES, "many_unscored")
"""They depend on a share of the turns, which here are those of all the seeds."""


def build_boards(entries: Sequence[Entry], sort: str | None) -> list[Board]:
    """A board that lacks the metric to `sort` by is ordered by mean win rate."""
    boards = [board for group in on_same_turns(entries) for board in _boards_on_same_turns(group)]
    columns = {column for board in boards for column in board.columns}
    if sort and sort not in {*columns, WIN_RATE}:
        raise unknown("metric", sort, {*columns, WIN_RATE})
    for board in boards:
        scored = {name for row in board.rows for name, metric in row.metrics.items() if metric.value is not None}
        board.sort = next((name for name in (sort, *USUAL_ORDER) if name and name in scored), "")
        assign_standings(board)
        board.by_win_rate = board.sort != sort and bool(board.win_rate_columns)
        board.rows = board.in_order(board.rows)
        board.finding = finding(board)
        if ASSESSOR in board.cast:
            floors = {row.name: row.metrics for row in board.rows if row.is_floor}
            board.notes += tells_nothing_apart((row.metrics for row in board.ranked() if not row.is_floor), floors)
        board.apart = _apart(board, max((other for other in boards if other.task == board.task), key=_size))
    return sorted(boards, key=lambda board: (board.task, bool(board.apart)))


def _size(board: Board) -> tuple[int, int]:
    return len(board.rows), board.examples


def _apart(board: Board, main: Board) -> str:
    if board is main:
        return ""
    if board.turns == main.turns and board.protocol != main.protocol:
        changed = differences(board.protocol, main.protocol).items()
        return f"The protocol differs: {', '.join(f'{key} is {own}, not {usual}' for key, (own, usual) in changed)}."
    if board.turns.partition("|")[0] == main.turns.partition("|")[0]:
        return "Another environment, simulated user or assessor played these conversations, or did so otherwise."
    return f"These are other examples than those of {main.title}."


def _family(config: RunConfig) -> str:
    settings = config.settings
    if settings.source:
        return "made elsewhere"
    if settings.train or settings.checkpoint:
        return "reinforcement" if config.provenance.reward else "supervised"
    return "prompting"


def _boards_on_same_turns(entries: Sequence[Entry]) -> list[Board]:
    """A board per protocol. Runs that have none, such as outputs made elsewhere, join each."""
    stated = [protocol for entry in entries if (protocol := entry.config.settings.protocol)]
    protocols = list({digest(protocol): protocol for protocol in stated}.values()) or [{}]
    differing = [key for key in protocols[0] if any(other.get(key) != protocols[0][key] for other in protocols)]
    return [
        board_of(
            [entry for entry in entries if entry.config.settings.protocol in (None, protocol)],
            {key: protocol.get(key) for key in differing},
        )
        for protocol in protocols
    ]


def _measured(metrics: Mapping[str, Metric], shifts: Mapping[str, Shifts]) -> dict[str, list[Measured]]:
    return {name: [measured(metric, shifts.get(name, []))] for name, metric in metrics.items()}


def board_of(entries: Sequence[Entry], protocol: dict[str, Any]) -> Board:
    """Runs on the same turns as rows with shared columns, in no order."""
    columns, identities = Columns(entries), [entry.identity for entry in entries]
    first_of, version_of = originals(identities), versions(identities)
    variant_of, notes = variants(entries, version_of)

    def by_column(metrics: dict[str, Metric], items: Mapping[str, Item]) -> dict[str, Item]:
        return {columns.of(name, each): items[name] for name, each in metrics.items() if name in items}

    def as_on_the_board(side: System) -> System:
        if (entry := entry_of(side, entries)) is None:
            return side
        version = version_of[entry.identity]
        return side.model_copy(update={"configuration": version, "name": detailed(side.name, variant_of.get(version))})

    # Files scored against their own references may group the same turns differently, and then cannot be paired.
    groupings = [entry.leave_one_out.dialogues for entry in entries]
    dialogues = max(filter(None, groupings), key=groupings.count, default=[])
    rows = []
    floors: dict[str, BoardRow] = {}
    seeds: defaultdict[str | None, dict[Identity, BoardRow]] = defaultdict(dict)
    for entry in entries:
        settings, result = entry.config.settings, entry.result
        leave_one_out = entry.leave_one_out if entry.leave_one_out.dialogues == dialogues else LeaveOneOut()
        metrics = by_column(result.metrics, result.metrics)
        for name, scores in result.floors.items():
            floor = floors.setdefault(name, BoardRow(name=name, metrics={}, is_floor=True))
            floor.metrics.update(by_column(scores, scores))
            for column, each in by_column(scores, _measured(scores, leave_one_out.floors.get(name, {}))).items():
                if each[0].shifts or column not in floor.measured:  # any run may supply a floor's shifts
                    floor.measured[column] = each
        if settings.method.name not in result.floors:
            row = BoardRow(
                name=entry.config.name,
                metrics=metrics,
                model=settings.responder,
                seed=settings.seed,
                flagged_turns=result.flags,
                remarks=result.remarks,
                folder=result.folder,
                turns=result.examples,
                configuration=version_of[entry.identity],
                system=system_id(entry.config),
                variant=variant_of.get(version_of[entry.identity], ""),
                family=_family(entry.config),
                budget=training_budget(entry.config),
                learning=learning_notes(entry.config.provenance.notes),
                usage={} if settings.source else result.usage,
                measured=by_column(result.metrics, _measured(result.metrics, leave_one_out.metrics)),
            )
            rows.append(row)
            replicates, replicate = seeds[row.configuration], first_of[entry.identity]
            replicates[replicate] = max(replicates.get(replicate, row), row, key=lambda copy: len(copy.metrics))
    first = entries[0]
    independent = first.result.clusters or first.result.dialogues
    judged = [
        each.model_copy(update={"a": as_on_the_board(each.a), "b": as_on_the_board(each.b)})
        for each in distinct([comparison for entry in entries for comparison in entry.comparisons])
    ]
    return Board(
        title=heading(first.config, first.result),
        task=first.config.settings.task.name,
        turns=turns_id(first.config),
        examples=first.result.examples,
        protocol=protocol,
        cast=cast_of(first.config.settings),
        contest=contest_id(first.config.settings, protocol),
        columns=list(columns),
        namesakes=columns.namesakes,
        notes=[*columns.notes(), *notes],
        rows=[*rows, *floors.values()],
        aggregates=[aggregate(list(each.values()), independent) for each in seeds.values() if len(each) > 1],
        comparisons=[
            Match(a=each.a, b=each.b, judge=str(each.judge), pairs=each.examples, metrics=each.metrics, file=each.file)
            for each in judged
        ],
        ratings=fit_ratings(judged),
    )


def aggregate(seeds: Sequence[BoardRow], dialogues: int) -> Aggregate:
    names = dict.fromkeys(name for row in seeds for name in row.metrics)
    columns = {name: [row.metrics[name] for row in seeds if name in row.metrics] for name in names}
    values = {name: [each.value for each in column if each.value is not None] for name, column in columns.items()}
    flagged, turns = sum((Counter(row.flagged_turns) for row in seeds), Counter()), sum(row.turns for row in seeds)
    failures = without_remarks(flagged, {flag for row in seeds for flag in row.remarks})
    return Aggregate(
        name=seeds[0].name if len({row.name for row in seeds}) == 1 else ", ".join(row.name for row in seeds),
        metrics=with_failures({name: _mean(columns[name], values[name], dialogues) for name in names}, failures, turns),
        model=seeds[0].model,
        flagged_turns=flagged,
        turns=turns,
        variant=seeds[0].variant,
        configuration=seeds[0].configuration,
        system=seeds[0].system,
        family=seeds[0].family,
        budget=seeds[0].budget,
        learning=[f"Seed {row.seed}. {note}" for row in seeds for note in row.learning],
        usage={count: sum(row.usage.get(count, 0) for row in seeds) for count in seeds[0].usage},
        measured={
            name: [each for row in seeds for each in row.measured.get(name, []) if each.value is not None]
            for name in names
        },
        folders=[row.folder for row in seeds if row.folder],
        deviations={name: stdev(each) for name, each in values.items() if len(each) > 1},
        partial={name: len(each) for name, each in values.items() if 0 < len(each) < len(seeds)},
    )


def _mean(metrics: Sequence[Metric], values: Sequence[float], dialogues: int) -> Metric:
    """The seeds share their dialogues, so that error does not shrink with more of them. Their spread adds to it."""
    value, low, high = fmean(values) if values else None, None, None
    widest = max(metrics, key=lambda metric: metric.bounds[1])  # bias's range grows with the strategies in use
    margins = [margin for metric in metrics if (margin := metric.margin) is not None]
    if value is not None and margins:
        margin = (Error.behind(fmean(margins), dialogues) + Error.of_seeds(values)).margin
        lowest, highest = widest.bounds
        low, high = max(lowest, value - margin), min(highest, value + margin)
    n, unscored = sum(metric.n for metric in metrics), sum(metric.unscored for metric in metrics)
    flags = [flag for metric in metrics for flag in metric.flags if flag not in COUNTED_ANEW]
    flags = list(dict.fromkeys([*flags, *doubts(value, dialogues, n, unscored)]))
    update = {"value": value, "low": low, "high": high, "n": n, "unscored": unscored, "flags": flags}
    return widest.model_copy(update=update)
