"""Read rows from JSON, Parquet, CSV, TSV or XLSX files as people save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from harness.core.errors import DataError
from harness.core.text import json_records, opens_as_json, read_text
from harness.data.reading.headings import (
    MAX_HEADER_LINE,
    MAX_HEADING_CHARACTERS,
    SEPARATORS,
    column_of,
    find_header,
    is_header,
    keyed,
    listed,
    locate,
    possible_headings,
    with_chosen,
)
from harness.data.reading.packing import Record, unpack_records
from harness.data.reading.parquet import read_parquet
from harness.data.reading.workbook import Unreadable, read_sheets

MAX_CELL_CHARACTERS = 20_000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*JSON_SUFFIXES, ".parquet", ".csv", ".tsv", ".txt", ".xlsx")
TITLE_ROWS = 20
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # a cut emoji, which JSON allows and tokenisers do not
# What a spreadsheet saves in place of a reply that it took for a formula, such as "- Try this".
_SPREADSHEET_ERRORS = frozenset(("#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#N/A", "#ERROR!"))
# Unquoted and tightly separated, until a comma and a space lead to the end of a sentence.
_SPILLED_SENTENCE = re.compile(r'(?:[^,"]*,(?! ))+[^,"]+, [^,"]+[.!?],*')


class MissingColumn(DataError):
    """A file lacks a column that is needed. The message lists its headings, and a caller adds how to map one."""

    def __init__(self, path: Path, column: str, headings: str, hint: str = "") -> None:
        found = f"Its headings are: {headings}." if headings else "It has no headings."
        super().__init__(f"{path} has no '{column}' column. {found}{hint}")


@dataclass(frozen=True)
class Row:
    """The known columns of one row. `place` names its file and line."""

    place: str
    cells: dict[str, Any]

    @classmethod
    def of(cls, place: str, record: Any, columns: Mapping[str, str]) -> "Row":
        """A JSON object as a row."""
        return cls(place, _known(place, record, keyed(columns)))

    def text(self, column: str) -> str:
        """A cell's text without its padding; empty if there is none."""
        value = self.cells.get(column)
        if type(value) is str and len(value) <= MAX_CELL_CHARACTERS and value.isascii():  # most cells, so spare them
            return value.strip()
        if value is None or value != value:  # the latter is NaN, as pandas writes a gap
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


def read_rows(
    path: Path,
    columns: Mapping[str, str],
    required: str,
    encoding: str = "utf-8",
    chosen: Mapping[str, str | None] | None = None,
) -> list[Row]:
    """Read a table. `columns` maps each accepted heading to its column, and other headings are ignored.

    The header is the first row with the `required` column and another known one. `chosen` gives the user's own
    heading for a column, or "none" to leave it unread.
    """
    headings = keyed(with_chosen(columns, chosen or {}))
    records = read_records(path, columns, [required], encoding, chosen)
    rows = [Row(place, _known(place, record, headings)) for place, record in records]
    for column in (required, *(column for column in chosen or () if column in headings.values())):
        if rows and not any(column in row.cells for row in rows):
            raise MissingColumn(path, (chosen or {}).get(column) or column, listed(records[0][1]))
    return rows


def read_records(
    path: Path,
    columns: Mapping[str, str],
    required: Collection[str],
    encoding: str = "utf-8",
    chosen: Mapping[str, str | None] | None = None,
    is_record: Callable[[Any], bool] | None = None,
) -> list[Record]:
    """The place and value of each record, with every field under the file's own heading.

    The arguments are those of `read_rows`, and any one of `required` will do. They serve to find the header, and
    to tell a record from a JSON value that wraps them all. `is_record` tells that where headings alone cannot.
    """
    suffix, headings = path.suffix.lower(), keyed(with_chosen(columns, chosen or {}))
    if suffix not in SUFFIXES:
        raise DataError(f"Cannot read {path}: save it as one of {', '.join(SUFFIXES)}.")

    def has_plain_cell(value: Any) -> bool:
        cells = value.items() if isinstance(value, dict) else ()
        return any(column_of(key, headings) in required and not isinstance(cell, list | dict) for key, cell in cells)

    if suffix == ".xlsx":
        return _workbook_records(path, headings, required)
    if suffix == ".parquet":
        return read_parquet(path)
    text = read_text(path, encoding)
    if suffix in JSON_SUFFIXES or opens_as_json(text):
        return unpack_records(list(json_records(path, text)), is_record or has_plain_cell)
    lines = io.StringIO(text).readlines()
    if found := find_header(lines, headings, required):
        return _delimited_records(path, lines, *found)
    rows = {at: max(possible_headings(line), key=len) for at, line in enumerate(lines[:TITLE_ROWS])}
    start = _lone_header(path, rows, headings, required)
    return _delimited_records(path, lines, start, max(SEPARATORS, key=lines[start].count))


def _known(place: str, record: Any, headings: Mapping[str, str]) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise DataError(f"{place} is not a JSON object.")
    keys = list(record)
    return {column: record[keys[at]] for column, at in locate(keys, headings, place).items()}


def _workbook_records(path: Path, headings: Mapping[str, str], required: Collection[str]) -> list[Record]:
    def below(sheet: str, start: int) -> list[Record]:
        return _records((f"{path}, sheet '{sheet}', row {at}", row) for at, row in sheets[sheet].items() if at >= start)

    sheets, tables = read_sheets(path), {}
    for sheet, rows in sheets.items():
        start = next((at for at in islice(rows, MAX_HEADER_LINE) if is_header(rows[at], headings, required)), None)
        if start and (table := below(sheet, start)):
            tables[sheet] = table
    if len(tables) > 1:
        raise DataError(f"{path} has such a table on several sheets ({', '.join(tables)}). Keep one sheet per file.")
    if tables or not sheets:
        return next(iter(tables.values()), [])
    sheet = max(sheets, key=lambda sheet: len(sheets[sheet]))
    return below(sheet, _lone_header(path, dict(islice(sheets[sheet].items(), TITLE_ROWS)), headings, required))


def _lone_header(
    path: Path, rows: Mapping[int, Sequence[Any]], headings: Mapping[str, str], required: Collection[str]
) -> int:
    """Without two known headings, the header is the first row of the usual width, if it has the required one."""
    filled = {at: cells for at, cells in rows.items() if "".join(map(str, cells)).strip()}
    wide = [at for at, cells in filled.items() if sum(bool(str(cell).strip()) for cell in cells) > 1]
    for at in sorted(filled.keys() - wide[1:]):
        if is_header(filled[at], headings, required, least=1):
            return at
    # Where few rows are wide, the table has one column, and commas in its text.
    found = listed(filled[(wide if 2 * len(wide) > len(filled) else list(filled))[0]]) if filled else ""
    hint = f" If those are not headings, it has no header row among the first {MAX_HEADER_LINE:,} rows."
    raise MissingColumn(path, next(iter(required)), found, hint if found else "")


def _delimited_records(path: Path, lines: list[str], start: int, separator: str) -> list[Record]:
    try:
        return _records(_delimited(path, lines, start, separator, '"'))
    except DataError:
        if separator != "\t" or any('""' in line for line in lines):
            raise
        # Scripts write tab-separated text without quoting, so that a quotation mark is only text.
        return _records(_delimited(path, lines, start, separator, None))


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
        if "field limit" in str(error):
            raise DataError(
                f"{path}, line {first_line} has a cell of over {csv.field_size_limit():,} characters. "
                "Close its quotation. If it holds a whole list of messages, save the file as JSONL or Parquet. "
                f"One message may have at most {MAX_CELL_CHARACTERS:,}."
            ) from error
        raise DataError(f"{path}, line {first_line} is not valid CSV ({error}). Check its quotes.") from error


def _is_a_row(line: str, separator: str, width: int) -> bool:
    """Prose puts a space after its commas, except inside a number."""
    tight = re.findall(rf"{re.escape(separator)}(?! |[0-9]{{3}}\b)", line.strip())
    return len(tight) >= (1 if separator == "\t" and width == 2 else 2)


def _records(table: Iterable[tuple[str, Sequence[Any]]]) -> list[Record]:
    """The rows under a header, without empty ones and repeats of the header."""
    (_, header), *body = table
    names: dict[str, None] = {}
    for name in map(str, header):
        # Padding keeps a repeated heading apart, so that reading that column is refused as ambiguous.
        names[name.ljust(MAX_HEADING_CHARACTERS) + str(len(names)) if name in names else name] = None
    return [
        (place, dict(zip(names, cells, strict=False)))
        for place, cells in body
        if "".join(map(str, cells)).strip() and cells != header
    ]
