"""A paper's table as Markdown, CSV, LaTeX or JSON. Names and notes stay text in each."""

import csv
import io
from collections.abc import Callable, Sequence
from enum import StrEnum

from harness.core.console import warn
from harness.core.storage import to_json
from harness.leaderboard.cells import margin_text, number, short_name, without_address
from harness.leaderboard.escaping import LATEX_MARKS, in_a_spreadsheet, in_latex, in_markdown
from harness.leaderboard.paper import Cell, Heading, Line, PaperTable

FALLBACK = "Fallback"
LEGIBLE_COLUMNS = 9
LATEX_NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


class Format(StrEnum):
    MD = "md"
    CSV = "csv"
    LATEX = "latex"
    JSON = "json"


def write_table(table: PaperTable, format: Format) -> str:
    writers: dict[Format, Callable[[PaperTable], str]] = {Format.MD: _markdown, Format.CSV: _csv, Format.LATEX: _latex}
    return writers[format](table) if format in writers else to_json(table, 2)


def _headings(board: Heading) -> list[str]:
    return [*(without_address(short_name(column)) for column in board.columns), FALLBACK]


def _cells(table: PaperTable, line: Line, write: Callable[[Cell], str], missing: str) -> list[str]:
    texts = []
    for board, scores in zip(table.boards, line.boards, strict=True):
        for column in board.columns:
            cell = scores.cells.get(column) if scores else None
            texts.append(missing if cell is None else "N/A" if cell.metric.value is None else write(cell))
        texts.append(missing if scores is None or scores.fallback_rate is None else number(scores.fallback_rate, 0))
    return texts


def _markdown(table: PaperTable) -> str:
    def write(cell: Cell) -> str:
        value = {1: "**{}**", 2: "<ins>{}</ins>"}.get(cell.place or 0, "{}").format(number(cell.metric.value))
        margin = "" if cell.metric.margin is None else f" <sub>{margin_text(cell.metric)}</sub>"
        return value + cell.marks + margin

    prefixes = [f"{board.label} " if len(table.boards) > 1 else "" for board in table.boards]
    headings = [
        prefix + name for prefix, board in zip(prefixes, table.boards, strict=True) for name in _headings(board)
    ]
    rows: list[Sequence[str]] = [["Method", *map(in_markdown, headings)], ["---", *["--:"] * len(headings)]]
    for model, lines in table.models().items():
        rows.append([f"***{in_markdown(model)}***", *[""] * len(headings)])
        rows += ([in_markdown(line.label), *_cells(table, line, write, "–")] for line in lines)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{in_markdown(' '.join(table.notes))}\n"


def _csv(table: PaperTable) -> str:
    """A line per score, as plotting and pivot tables want it. Numbers are not rounded."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    of_metric, of_cell = (
        ("value", "low", "high", "n", "unscored"),
        ("rank", "place", "behind_a_floor", "p", "p_adjusted"),
    )
    of_row = ("seeds", "fallback_rate", "calls", "tokens")
    writer.writerow(["task", "model", "method", "metric", *of_metric, *of_cell, *of_row, "flags", "signature"])
    for line in table.rows:
        for board, scores in zip(table.boards, line.boards, strict=True):
            for column, cell in scores.cells.items() if scores else ():
                row = [board.label, line.model, line.name, column]
                for source, names in ((cell.metric, of_metric), (cell, of_cell), (scores, of_row)):
                    row += [getattr(source, name) for name in names]
                row += [" ".join(cell.metric.flags), cell.metric.signature]
                writer.writerow([in_a_spreadsheet(each) if isinstance(each, str) else each for each in row])
    return file.getvalue()


def _latex(table: PaperTable) -> str:
    def write(cell: Cell) -> str:
        value = number(cell.metric.value).replace("-", "$-$")
        value = {1: rf"\textbf{{{value}}}", 2: rf"\underline{{{value}}}"}.get(cell.place or 0, value)
        above = " ".join(LATEX_MARKS[mark] for mark in cell.marks)
        below = margin_text(cell.metric).replace("±", r"\pm ")
        return f"{value}$^{{{above}}}_{{{below}}}$"

    widths = [len(_headings(board)) for board in table.boards]
    if sum(widths) > LEGIBLE_COLUMNS:
        warn(
            f"The table has {sum(widths)} columns, and is shrunk to fit the page. Choose fewer with --metric or --task."
        )
    spans = [
        rf"\multicolumn{{{width}}}{{c}}{{{in_latex(board.label)}}}"
        for board, width in zip(table.boards, widths, strict=True)
    ]
    rules = [rf"\cmidrule(lr){{{2 + sum(widths[:at])}-{1 + sum(widths[: at + 1])}}}" for at in range(len(widths))]
    body = [
        rf" & {' & '.join(spans)} \\",
        " ".join(rules),
        rf"Method & {' & '.join(in_latex(name) for board in table.boards for name in _headings(board))} \\",
    ]
    for model, lines in table.models().items():
        body += [r"\midrule", rf"\multicolumn{{{1 + sum(widths)}}}{{l}}{{\textit{{{in_latex(model)}}}}} \\"]
        # The braces keep a leading [ or * from being read as an argument of the line break.
        body += (rf"{{{in_latex(line.label)}}} & {' & '.join(_cells(table, line, write, '--'))} \\" for line in lines)
    return "\n".join(
        [
            LATEX_NEEDS,
            r"\begin{table*}",
            r"\centering",
            SHRINK_TO_FIT,
            rf"\begin{{tabular}}{{l{'l' * sum(widths)}}}",
            r"\toprule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{in_latex(' '.join(table.notes))}}}",
            r"\label{tab:results}",
            "\\end{table*}\n",
        ]
    )
