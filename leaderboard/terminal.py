"""Boards as terminal tables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from harness.core import console
from harness.core.console import plain
from harness.leaderboard.cells import (
    MARKS,
    OF_A_PERSONA,
    RUBRIC,
    SHORT_NAMES,
    detailed,
    is_minor,
    margin_text,
    mark,
    number,
    p_text,
    score_text,
    seeds_text,
    short_name,
)
from harness.leaderboard.crossings import Crossing, crossings
from harness.leaderboard.schema import WIN_RATE, Aggregate, Board, BoardRow, Match, Rating
from harness.runs.results.caveats import notes_by_flag
from harness.studies.comparing.schema import System

LEGEND = (
    "± gives the 95% interval over dialogues, and over seeds if there are several. ▼ does not beat a floor. "
    "Wins is the share of other rows that a row beats, averaged over the main metrics. "
    "Rows share a rank unless the higher one is significantly ahead in some metric, and behind in none."
)


def show_boards(boards: Sequence[Board], skipped: Mapping[str, str]) -> None:
    for board in boards:
        apart = ", ".join(f"{key}={value}" for key, value in board.protocol.items())
        rubric = [column for column in board.columns if column.startswith(RUBRIC)]
        others = [column for column in board.columns if column not in rubric and OF_A_PERSONA not in column]
        minor = [column for column in others if is_minor(column) and column != board.sort]
        rows = [(f"{row.rank_text(board.order)}. {row.label}", row) for row in board.ranked()]
        details = [f"{label}: {_details(row)}" for label, row in rows if not row.is_floor]
        console.show(
            plain(detailed(board.title, apart), "bold"),
            *filter(None, [board.finding, board.apart]),
            _table(board, rows, "", [*[WIN_RATE] * board.by_win_rate, *(each for each in others if each not in minor)]),
            *([_table(board, rows, "more metrics", minor)] if minor else []),
            *([_table(board, rows, "model ratings", rubric)] if rubric else []),
            *_persona_table(board, rows),
            *details,
            *(f"{label}: {note}" for label, row in rows for note in row.learning),
            *_variants(board),
            *board.notes,
            *board.ceilings(board.columns),
            "",
        )
        for judge in dict.fromkeys(match.judge for match in board.comparisons):
            _show_matches(judge, [match for match in board.comparisons if match.judge == judge])
        for league in board.ratings:
            _show_ratings(league)
    for crossing in crossings(boards):
        _show_crossing(crossing)
    left_out = (f"Skipped {folder}: {why}" for folder, why in skipped.items())
    console.show(*_headings(boards), LEGEND, *_explanations(boards), *left_out)


def _table(board: Board, rows: Sequence[tuple[str, BoardRow]], title: str, columns: Sequence[str]) -> Table:
    table = console.table(title, *map(short_name, columns))
    for label, row in rows:
        name = plain(label, "dim" if row.is_floor else "bold").append(f"\n   {_kind(row)}", "dim")
        table.add_row(name, *(_cell(board, row, column) for column in columns))
    return table


def _persona_table(board: Board, rows: Sequence[tuple[str, BoardRow]]) -> list[Table]:
    """The ranked metric for each persona, if the board has any."""
    columns = [column for column in board.columns if column.startswith(board.sort + OF_A_PERSONA)]
    table = console.table(f"{short_name(board.sort)} by persona", *(label for label, _ in rows))
    for column in columns:
        table.add_row(plain(column.partition(OF_A_PERSONA)[2]), *(_cell(board, row, column) for _, row in rows))
    return [table] if columns else []


def _show_crossing(crossing: Crossing) -> None:
    places = [str(place) for place in range(1, len(crossing.conditions) + 1)]
    table = console.table("", "mean", "worst", *places)
    for row in crossing.rows:
        name = plain(row.name, "dim" if row.is_floor else "bold")
        table.add_row(name, number(row.mean), number(row.worst), *(plain(score_text(each)) for each in row.scores))
    legend = (f"Condition {place}: {each}" for place, each in zip(places, crossing.conditions, strict=True))
    console.show(plain(crossing.title, "bold"), table, *legend, crossing.finding, "")


def _kind(row: BoardRow) -> str:
    seeds = f"{len(row.folders)} seeds" if isinstance(row, Aggregate) else ""
    return "floor" if row.is_floor else ", ".join(filter(None, (seeds, "quick run" if "quick" in row.flags else "")))


def _cell(board: Board, row: BoardRow, column: str) -> Text:
    if column == WIN_RATE:
        return plain("–" if row.win_rate is None else f"{row.win_rate:.0f}%")
    metric = row.metrics.get(column)
    if metric is None or metric.value is None:
        return plain("–" if metric is None else "N/A", "dim")
    cell = plain(("▼" if board.is_behind_a_floor(row, column) else "") + number(metric.value) + mark(metric.flags))
    return cell.append(f"\n{margin_text(metric)}".rstrip(), "dim")


def _details(row: BoardRow) -> str:
    cost = f"{row.calls:.1f} calls and {row.tokens:,.0f} tokens a turn" if row.usage else ""
    rates = [f"{flag} {count / row.turns:.0%}" for flag, count in row.flagged_turns.items()]
    rates += [f"{name} unscored on {metric.unscored}" for name, metric in row.metrics.items() if metric.unscored]
    seed = "" if row.seed is None else f"seed {row.seed}"
    folders = str(row.folder)
    if isinstance(row, Aggregate):
        seed = ", ".join(["the mean of its seeds", *(f"{name} of {count}" for name, count in row.partial.items())])
        folders = ", ".join(map(str, row.folders))
    parts = [row.model or "made elsewhere", seed, cost, ", ".join(row.flags), ", ".join(rates), folders]
    return "; ".join(part for part in parts if part)


def _variants(board: Board) -> list[str]:
    """Name each judge, and spell out the columns whose names do not say what they measure."""
    metrics = {column: metric for row in board.rows for column, metric in row.metrics.items()}
    meanings: defaultdict[str, list[str]] = defaultdict(list)
    for column, metric in metrics.items():
        if (column not in SHORT_NAMES and OF_A_PERSONA not in column) or metric.judge:
            meanings[re.sub(r"\|part:[^|]*", "", metric.signature)].append(short_name(column))
    return [f"To cite {', '.join(names)}, give the signature {meaning}" for meaning, names in meanings.items()]


def _show_matches(judge: str, matches: Sequence[Match]) -> None:
    table = console.table("A against B", "win", "tie", "lose", "p", "flipped", "pairs", "unscored")
    for match in matches:
        metrics = match.metrics
        table.add_row(
            plain(f"{_named(match.a)}\n  against {_named(match.b)}"),
            *(score_text(metrics[outcome], 1) for outcome in ("win", "tie", "lose")),
            p_text(metrics["margin"].p),
            number(metrics["flip_rate"].value if "flip_rate" in metrics else None, 1),
            f"{match.pairs:,}",
            f"{metrics['win'].unscored:,}",
        )
    console.show(plain(f"Verdicts, in percent, of {judge}", "bold"), table, "")


def _show_ratings(league: Sequence[Rating]) -> None:
    table = console.table("", "rating", "pairs", "unscored")
    for each in league:
        rating = each.rating
        table.add_row(plain(_named(each.system)), score_text(rating, 0), f"{rating.n:,}", f"{rating.unscored:,}")
    flags = dict.fromkeys(flag for each in league for flag in each.rating.flags)
    console.show(
        plain(f"Ratings by {league[0].rating.signature}", "bold"),
        table,
        "400 points are odds of ten to one." + (f" Flags: {', '.join(flags)}." if flags else ""),
        "",
    )


def _named(system: System) -> str:
    return detailed(system.name, system.model, any(system.seeds) and seeds_text(system.seeds))


def _explanations(boards: Sequence[Board]) -> list[str]:
    metrics = [metric for board in boards for row in board.ranked() for metric in row.metrics.values()]
    metrics += [match.metrics["win"] for board in boards for match in board.comparisons]
    metrics += [each.rating for board in boards for league in board.ratings for each in league]
    return [note if flag in MARKS else f"{flag}: {note}" for flag, note in notes_by_flag(metrics).items()]


def _headings(boards: Sequence[Board]) -> list[str]:
    columns = dict.fromkeys(column for board in boards for column in board.columns if column in SHORT_NAMES)
    spelled = [f"{short_name(column)} is {column}" for column in columns if short_name(column).lower() != column]
    return [f"{', '.join(spelled)}. `harness list scorers` describes them."] if spelled else []
