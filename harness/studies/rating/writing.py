"""Write rating sheets. Whatever a reply holds, its cell is text."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from harness.core.records import Sample
from harness.judges.criteria import CRITERIA, GRADES, HIGHEST, LOWEST, applies, described, stated_strategy

ITEM, REPLY = "item", "reply"
WIDTHS = {ITEM: 11, "background": 30, "conversation": 80, REPLY: 50, "strategy": 18} | dict.fromkeys(CRITERIA, 13)
GUIDE = (
    f"Rate each reply as the assistant's next message, with a whole number from {LOWEST} to {HIGHEST} in each column.",
    "Work alone and from the top down. Leave a cell empty if you cannot say, and leave the item codes as they are.",
)
MAX_CELL_CHARACTERS = 30_000  # Excel's limit is 32,767

_UNSTORABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")

Rows = Sequence[Sequence[str]]


class Format(StrEnum):
    XLSX = "xlsx"
    CSV = "csv"


def write_sheets(folder: Path, format: Format, sheets: Sequence[Mapping[str, Sample]]) -> None:
    folder.mkdir()
    for number, items in enumerate(sheets, 1):
        rows = [list(WIDTHS), *(_row(code, sample) for code, sample in items.items())]
        (_write_xlsx if format is Format.XLSX else _write_csv)(folder / f"rater-{number}.{format}", rows)
    if format is Format.CSV:
        (folder / "criteria.md").write_text(
            "\n".join(["# Criteria", "", *GUIDE, "", *map(described, CRITERIA), ""]), "utf-8"
        )


def _row(code: str, sample: Sample) -> list[str]:
    conversation = replace(sample.turn, description=None, emotion=None).transcript()
    texts = (
        sample.turn.background(),
        conversation[-MAX_CELL_CHARACTERS:],
        sample.response,
        stated_strategy(sample) or "",
    )
    grades = ("" if applies(dimension, sample) else "N/A" for dimension in CRITERIA)
    return [code, *(_UNSTORABLE.sub(" ", text[:MAX_CELL_CHARACTERS]) for text in texts), *grades]


def as_text(cell: str) -> str:
    """CSV has no types, so an apostrophe keeps a spreadsheet from running a cell."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell


def _write_csv(path: Path, rows: Rows) -> None:
    """Excel needs the byte order mark."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(as_text, row) for row in rows)


def _write_xlsx(path: Path, rows: Rows) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    ratings, criteria = book.worksheets[0], book.create_sheet("Criteria")
    ratings.title, ratings.freeze_panes = "Ratings", "B2"
    scales = [[name.capitalize(), each.question, *each.anchors] for name, each in CRITERIA.items()]
    # A row too tall to show keeps the end of its conversation in sight.
    wrapped, bold = Alignment(wrap_text=True, vertical="bottom"), Font(bold=True)
    for sheet, table, widths in (
        (ratings, rows, WIDTHS.values()),
        (criteria, [["Criterion", "Question", *map(str, GRADES)], *scales], [15, 40, *(24 for _ in GRADES)]),
    ):
        for number, row in enumerate(table, 1):
            for column, text in enumerate(row, 1):
                if text:
                    cell = sheet.cell(number, column, text)
                    cell.data_type, cell.alignment = "s", wrapped
                    cell.quotePrefix = text.startswith(tuple("=+-@"))  # so that it stays text when edited
        for column, width in enumerate(widths, 1):
            sheet.column_dimensions[get_column_letter(column)].width = width
            sheet.cell(1, column).font = bold
    for line in ("", *GUIDE):
        criteria.append([line])
    rule = DataValidation("whole", str(LOWEST), str(HIGHEST), operator="between", allow_blank=True)
    rule.showErrorMessage, rule.error = True, f"Give a whole number from {LOWEST} to {HIGHEST}."
    rule.add(f"{get_column_letter(len(WIDTHS) - len(CRITERIA) + 1)}2:{get_column_letter(len(WIDTHS))}{len(rows)}")
    ratings.add_data_validation(rule)
    book.save(path)
