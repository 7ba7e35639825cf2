"""Read rows from JSON, CSV, TSV or XLSX files as people save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from harness.errors import DataError
from harness.reading.headings import MAX_HEADER_LINE, find_header, is_header, keyed, locate
from harness.reading.text import read_json, read_text
from harness.reading.workbook import Unreadable, read_sheets

MAX_CELL_CHARACTERS = 20_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # a cut emoji, which JSON allows and tokenisers do not
# What a spreadsheet saves in place of a reply that it took for a formula, such as "- Try this".
_SPREADSHEET_ERRORS = frozenset(("#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#N/A", "#ERROR!"))
# Unquoted and tightly separated, until a comma and a space lead to the end of a sentence.
_SPILLED_SENTENCE = re.compile(r'(?:[^,"]*,(?! ))+[^,"]+, [^,"]+[.!?],*')


@dataclass(frozen=True)
class Row:
    """The known columns of one row. `place` names its file and line."""

    place: str
    cells: dict[str, Any]

    @classmethod
    def of(cls, place: str, record: Any, columns: Mapping[str, str]) -> "Row":
        """A JSON object as a row."""
        if not isinstance(record, dict):
            raise DataError(f"{place} is not a JSON object.")
        keys = list(record)
        return cls(place, {column: record[keys[at]] for column, at in locate(keys, keyed(columns), place).items()})

    def text(self, column: str) -> str:
        """A cell's text without its padding; empty if there is none."""
        value = self.cells.get(column)
        if value is None:
            return ""
        if isinstance(value, Unreadable):
            raise DataError(f"{self.place}: the {column} is {value.what}. Format the column as text and type it again.")
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)  # pandas writes a column of whole numbers with gaps as 1.0
        if type(value) not in (str, int):
            raise DataError(f"{self.place}: the {column} must be text, not {type(value).__name__}.")
        if len(str(value)) > MAX_CELL_CHARACTERS:
            raise DataError(f"{self.place}: the {column} is longer than {MAX_CELL_CHARACTERS:,} characters.")
        return _HALF_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", str(value)).replace("\N{NO-BREAK SPACE}", " ").strip()


def read_rows(path: Path, columns: Mapping[str, str], required: str, encoding: str = "utf-8") -> list[Row]:
    """Read a table. `columns` maps each accepted heading to its column, and other headings are ignored.

    The header is the first row with the `required` column and another known one.
    """
    suffix, headings = path.suffix.lower(), keyed(columns)
    if suffix in JSON_SUFFIXES:
        return [Row.of(place, record, columns) for place, record in read_json(path, encoding)]
    if suffix == ".xlsx":
        return _workbook_rows(path, headings, required)
    if suffix not in (".csv", ".tsv", ".txt"):
        raise DataError(f"Cannot read {path}: save it as .jsonl, .csv, .tsv or .xlsx.")
    lines = io.StringIO(read_text(path, encoding)).readlines()
    if found := find_header(lines, headings, required):
        return _delimited_rows(path, lines, *found, headings)
    raise _no_header(path, headings, required)


def _workbook_rows(path: Path, headings: Mapping[str, str], required: str) -> list[Row]:
    tables = {}
    for sheet, rows in read_sheets(path).items():
        start = next((at for at in islice(rows, MAX_HEADER_LINE) if is_header(rows[at], headings, required)), None)
        below = [(f"{path}, sheet '{sheet}', row {at}", cells) for at, cells in rows.items() if start and at >= start]
        if below and (table := _rows(below, headings)):
            tables[sheet] = table
    if len(tables) > 1:
        raise DataError(f"{path} has such a table on several sheets ({', '.join(tables)}). Keep one sheet per file.")
    if not tables:
        raise _no_header(path, headings, required)
    return tables.popitem()[1]


def _delimited_rows(path: Path, lines: list[str], start: int, separator: str, headings: Mapping[str, str]) -> list[Row]:
    try:
        return _rows(_delimited(path, lines, start, separator, '"'), headings)
    except DataError:
        if separator != "\t" or any('""' in line for line in lines):
            raise
        # Scripts write tab-separated text without quoting, so that a quotation mark is only text.
        return _rows(_delimited(path, lines, start, separator, None), headings)


def _delimited(
    path: Path, lines: list[str], start: int, separator: str, quote: str | None
) -> Iterator[tuple[str, list[str | Unreadable]]]:
    reader = csv.reader(lines[start:], delimiter=separator, quotechar=quote, strict=True, skipinitialspace=True)
    first_line, width = start + 1, 0
    try:
        for cells in reader:
            place, first_line = f"{path}, line {first_line}", start + reader.line_num + 1
            width = width or max(at for at, name in enumerate(cells) if name.strip()) + 1
            if "".join(cells[width:]).strip():
                raise DataError(f"{place} has more cells than the header. Quote text that holds {separator!r}.")
            if separator == "," and _SPILLED_SENTENCE.fullmatch(lines[first_line - 2].strip()):
                raise DataError(
                    f"{place} seems to have a sentence that runs over two cells. Quote text that holds ','."
                )
            if any(_is_a_row(line, separator, width) for cell in cells for line in cell.split("\n")[1:]):
                raise DataError(f"{place} opens a quotation that takes in the rows below it. Check its quotes.")
            yield place, [Unreadable.error(cell) if cell in _SPREADSHEET_ERRORS else cell for cell in cells]
    except csv.Error as error:
        raise DataError(f"{path}, line {first_line} is not valid CSV ({error}). Check its quotes.") from error


def _is_a_row(line: str, separator: str, width: int) -> bool:
    """Prose puts a space after its commas, except inside a number."""
    tight = re.findall(rf"{re.escape(separator)}(?! |[0-9]{{3}}\b)", line.strip())
    return len(tight) >= (1 if separator == "\t" and width == 2 else 2)


def _rows(table: Iterable[tuple[str, Sequence[Any]]], headings: Mapping[str, str]) -> list[Row]:
    """The rows under a header, without empty ones and repeats of the header."""
    (header_place, header), *body = table
    places = locate(header, headings, header_place)
    return [
        Row(place, {column: cells[at] for column, at in places.items() if at < len(cells)})
        for place, cells in body
        if "".join(map(str, cells)).strip() and cells != header
    ]


def _no_header(path: Path, headings: Mapping[str, str], required: str) -> DataError:
    known = ", ".join(column for column in dict.fromkeys(headings.values()) if column != required)
    return DataError(
        f"{path} has no header row with '{required}' and at least one more of: {known}, or no rows under it. "
        f"The header must be among the first {MAX_HEADER_LINE:,} rows."
    )
