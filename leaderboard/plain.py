"""Tables of bare values, to paste into a paper. What their marks would have said goes to standard error."""

import csv
import io
from collections.abc import Sequence

from harness.core import console
from harness.leaderboard.cells import MEANINGS, number, short_name, without_address
from harness.leaderboard.crossings import Crossing, crossings
from harness.leaderboard.escaping import in_a_spreadsheet, in_latex, in_markdown
from harness.leaderboard.formats import LATEX_NEEDS, SHRINK_TO_FIT, Format
from harness.leaderboard.paper import WARNINGS, PaperTable
from harness.leaderboard.schema import Board
from harness.studies.comparing.differences import OUTCOMES

Cell = str | float | None
"""A name, a value, or nothing."""
Rows = tuple[Sequence[str], Sequence[Sequence[Cell]]]
"""A table's headings and its body."""


def write_plain_tables(table: PaperTable, boards: Sequence[Board], format: Format) -> str:
    """The scores, and then any crossings and verdicts. A CSV file can hold only the first."""
    others = [] if format == Format.CSV else [*map(_crossing, crossings(boards)), *_verdicts(boards)]
    return "\n".join(_write_rows(*each, format) for each in (_scores(table), *others))


def _crossing(crossing: Crossing) -> Rows:
    rows: list[list[Cell]] = [
        [row.name, row.mean, row.worst, *(each.value if each else None for each in row.scores)] for row in crossing.rows
    ]
    return [crossing.title, "Mean", "Worst", *map(without_address, crossing.conditions)], rows


def _verdicts(boards: Sequence[Board]) -> list[Rows]:
    rows: list[list[Cell]] = []
    for board, match in ((each, match) for each in boards for match in each.comparisons):
        judge, shares = match.metrics["win"].judge or match.judge, (match.metrics[each] for each in OUTCOMES)
        label, name = board.match_label(match), without_address(judge.rpartition("#")[0] or judge)
        rows.append([board.task, without_address(label), name, *(share.value for share in shares)])
        for flag in MEANINGS.keys() & match.metrics["win"].flags:
            console.warn(f"{label}: {MEANINGS[flag]}")
    return [(["Task", "Pair", "Judge", *map(str.title, OUTCOMES)], rows)] if rows else []


def _scores(table: PaperTable) -> Rows:
    prefixes = [f"{board.label} " * (len(table.boards) > 1) for board in table.boards]
    columns = [(at, column) for at, board in enumerate(table.boards) for column in board.columns]
    names = [prefixes[at] + without_address(short_name(column)) for at, column in columns]
    rows: list[list[Cell]] = []
    for line in table.rows:
        cells = [scores.cells.get(column) if (scores := line.boards[at]) else None for at, column in columns]
        rows.append([without_address(line.model), line.name, *(cell.metric.value if cell else None for cell in cells)])
        for flag, meaning in MEANINGS.items():
            if marked := [name for name, cell in zip(names, cells, strict=True) if cell and flag in cell.metric.flags]:
                console.warn(f"{line.name}, {', '.join(marked)}: {meaning}")
    for flag, warning in WARNINGS.items():
        if flagged := [line.name for line in table.rows if any(each and flag in each.flags for each in line.boards)]:
            console.warn(f"These rows are flagged '{warning}': {', '.join(dict.fromkeys(flagged))}.")
    return ["Model", "Method", *names], rows


def _write_rows(headings: Sequence[str], rows: Sequence[Sequence[Cell]], format: Format) -> str:
    escaped = {Format.MD: in_markdown, Format.CSV: in_a_spreadsheet, Format.LATEX: in_latex}[format]
    missing, minus = {Format.MD: ("–", "-"), Format.CSV: ("", "-"), Format.LATEX: ("--", "$-$")}[format]

    def written(cell: Cell) -> str:
        return escaped(cell) if isinstance(cell, str) else missing if cell is None else number(cell).replace("-", minus)

    head, *body = ([written(cell) for cell in row] for row in (headings, *rows))
    are_names = [any(isinstance(row[at], str) for row in rows) for at in range(len(headings))]
    if format == Format.CSV:
        csv.writer(file := io.StringIO(), lineterminator="\n").writerows([head, *body])
        return file.getvalue()
    if format == Format.MD:
        rule = ["---" if is_name else "--:" for is_name in are_names]
        return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))
    # The braces keep a leading [ or * from being read as an argument of the line break.
    first, *others = (" & ".join([f"{{{row[0]}}}", *row[1:]]) + r" \\" for row in (head, *body))
    opening = rf"\begin{{tabular}}{{{''.join('l' if is_name else 'r' for is_name in are_names)}}}"
    lines = [opening, r"\toprule", first, r"\midrule", *others, r"\bottomrule"]
    return "\n".join([LATEX_NEEDS, rf"\noindent{SHRINK_TO_FIT}", *lines, "\\end{tabular}}\n"])
