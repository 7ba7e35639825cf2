"""The rows of a rating sheet, as spreadsheets save them."""

import csv
import io
import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import DataError
from harness.core.parsing import INVISIBLE
from harness.core.text import require_size
from harness.data.reading.headings import find_header, is_header, keyed, locate
from harness.data.reading.workbook import Unreadable, read_sheets
from harness.studies.rating.writing import ITEM, WIDTHS

RATER = "rater"
SUFFIXES = (".xlsx", ".csv", ".tsv", ".txt")

_HEADINGS = keyed({name: name for name in (*WIDTHS, RATER)})

Cells = Sequence[str | Unreadable]


@dataclass(frozen=True)
class Row:
    """A column is given by its name, or by its place."""

    sheet: str
    number: int
    header: Cells
    columns: Mapping[str, int]
    cells: Cells

    def text(self, column: str | int) -> str:
        return _text(self.cells, self._at(column))

    def heading(self, column: int) -> str:
        return _text(self.header, column)

    def place(self, column: str | int) -> str:
        from openpyxl.utils import get_column_letter

        return f"{self.sheet}, cell {get_column_letter(self._at(column) + 1)}{self.number}"

    def _at(self, column: str | int) -> int:
        return self.columns.get(column, len(self.cells)) if isinstance(column, str) else column


def read_sheet(path: Path) -> list[Row] | None:
    """The rows under any header, or None if there is no header."""
    rows, has_header = [], False
    for sheet, table in _tables(path).items():
        header: Cells = ()
        for number, cells in table.items():
            if is_header(cells, _HEADINGS, ITEM):
                header, columns, has_header = cells, locate(cells, _HEADINGS, f"{sheet}, row {number}"), True
            elif header:
                rows.append(Row(sheet, number, header, columns, cells))
    return rows if has_header else None


def _tables(path: Path) -> Mapping[str, Mapping[int, Cells]]:
    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"Cannot read {path}. Save it as .xlsx or .csv, and move this file out of the sheets' folder.")
    if path.suffix.lower() == ".xlsx":
        return {f"{path}, sheet '{name}'": rows for name, rows in read_sheets(path).items()}
    return {str(path): dict(enumerate(_delimited(path), 1))}


def _delimited(path: Path) -> list[Cells]:
    """Codes and grades are ASCII, so a guess at the encoding is safe here, as it is not for a corpus."""
    from charset_normalizer import from_path

    require_size(path, path.stat().st_size)
    text = from_path(path, threshold=math.inf).best()  # a garbled reply is no sign of another encoding
    lines = io.StringIO(str(text or ""), newline=None).readlines()
    if not (header := find_header(lines, _HEADINGS, ITEM)):
        return []
    start, separator = header
    table: list[Cells] = [[] for _ in range(start)]
    try:
        table.extend(csv.reader(lines[start:], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error as error:
        raise DataError(f"{path}, row {len(table) + 1} is not valid CSV ({error}). Check its quotes.") from error
    return table


def _text(cells: Cells, at: int) -> str:
    cell = cells[at] if at < len(cells) else ""
    return cell.what if isinstance(cell, Unreadable) else INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)).strip()
