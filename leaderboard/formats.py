"""A paper's table as Markdown, CSV, LaTeX or JSON. Names and notes stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from enum import StrEnum

from harness.core.console import plain, warn
from harness.core.storage import to_json
from harness.leaderboard.cells import FAILED, FAVOURED, margin_text, number, short_name, without_address
from harness.leaderboard.paper import BEHIND, DAGGER, Cell, Heading, Line, PaperTable
from harness.studies.rating.writing import as_text

FALLBACK = "Fallback"
LEGIBLE_COLUMNS = 9
LATEX_MARKS = {DAGGER: r"\dagger", FAVOURED: r"\ddagger", FAILED: r"\S", BEHIND: r"\bigtriangledown"}


class Format(StrEnum):
    MD = "md"
    CSV = "csv"
    LATEX = "latex"
    JSON = "json"


def write_table(table: PaperTable, format: Format) -> str:
    writers: dict[Format, Callable[[PaperTable], str]] = {Format.MD: _markdown, Format.CSV: _csv, Format.LATEX: _latex}
    return writers[format](table) if format in writers else to_json(table, 2)


def _one_line(text: str) -> str:
    return plain(" ".join(text.split())).plain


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
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", _one_line(text))

    def write(cell: Cell) -> str:
        value = {1: "**{}**", 2: "<ins>{}</ins>"}.get(cell.place or 0, "{}").format(number(cell.metric.value))
        margin = "" if cell.metric.margin is None else f" <sub>{margin_text(cell.metric)}</sub>"
        return value + cell.marks + margin

    prefixes = [f"{board.label} " if len(table.boards) > 1 else "" for board in table.boards]
    headings = [
        prefix + name for prefix, board in zip(prefixes, table.boards, strict=True) for name in _headings(board)
    ]
    rows: list[Sequence[str]] = [["Method", *map(escaped, headings)], ["---", *["--:"] * len(headings)]]
    for model, lines in table.models().items():
        rows.append([f"***{escaped(model)}***", *[""] * len(headings)])
        rows += ([escaped(line.label), *_cells(table, line, write, "–")] for line in lines)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{escaped(' '.join(table.notes))}\n"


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
                writer.writerow([as_text(_one_line(each)) if isinstance(each, str) else each for each in row])
    return file.getvalue()


def _latex(table: PaperTable) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    def escaped(text: str) -> str:
        """Beyond Latin letters, pdfLaTeX would need fonts that a paper may lack, so a code point stands in."""
        marked = re.split(f"([{''.join(LATEX_MARKS)}])", _one_line(text))
        return "".join(
            f"${LATEX_MARKS[part]}$" if part in LATEX_MARKS else "".join(map(letter, part)) for part in marked
        )

    def letter(character: str) -> str:
        written = {"|": r"\textbar{}", '"': "''"}.get(character) or unicode_to_latex(
            character, unknown_char_warning=False
        )
        is_safe = (
            character.isascii()
            or character in "±×–—‘’“”…"
            or re.fullmatch(r"\\[`'^\"~=.cuvHr]\{?\\?[A-Za-z]\}?", written)
        )
        return str(written) if is_safe else f"U+{ord(character):04X}"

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
        rf"\multicolumn{{{width}}}{{c}}{{{escaped(board.label)}}}"
        for board, width in zip(table.boards, widths, strict=True)
    ]
    rules = [rf"\cmidrule(lr){{{2 + sum(widths[:at])}-{1 + sum(widths[: at + 1])}}}" for at in range(len(widths))]
    body = [
        rf" & {' & '.join(spans)} \\",
        " ".join(rules),
        rf"Method & {' & '.join(escaped(name) for board in table.boards for name in _headings(board))} \\",
    ]
    for model, lines in table.models().items():
        body += [r"\midrule", rf"\multicolumn{{{1 + sum(widths)}}}{{l}}{{\textit{{{escaped(model)}}}}} \\"]
        # The braces keep a leading [ or * from being read as an argument of the line break.
        body += (rf"{{{escaped(line.label)}}} & {' & '.join(_cells(table, line, write, '--'))} \\" for line in lines)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table*}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'l' * sum(widths)}}}",
            r"\toprule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{escaped(' '.join(table.notes))}}}",
            r"\label{tab:results}",
            "\\end{table*}\n",
        ]
    )
