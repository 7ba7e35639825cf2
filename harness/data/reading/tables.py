"""Read corpora, outputs and rating sheets from JSON, Parquet, CSV, TSV or XLSX files as people save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import DataError
from harness.core.text import json_records, opens_as_json, read_text
from harness.data.reading.headings import (
    MAX_HEADER_LINE,
    MAX_HEADING_CHARACTERS,
    SEPARATORS,
    column_of,
    find_header,
    first_header,
    is_header,
    keyed,
    listed,
    locate,
    possible_headings,
)
from harness.data.reading.packing import Record, unpack_records
from harness.data.reading.workbook import Unreadable, read_parquet, read_sheets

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


class SheetRow(NamedTuple):
    """Cells by position, and where a spreadsheet shows them. A table is a list of these, with its header first."""

    sheet: str
    number: int
    cells: Sequence[str | Unreadable]
    line: int | None = None
    """Where it begins in a text file, whose rows may span several lines."""

    @property
    def place(self) -> str:
        return f"{self.sheet}, line {self.line}" if self.line else f"{self.sheet}, row {self.number}"


def read_rows(path: Path, columns: Mapping[str, str], required: str, encoding: str = "utf-8") -> list[Row]:
    """Read a table. `columns` maps each accepted heading to its column, and other headings are ignored.

    The header is the first row with the `required` column and another known one.
    """
    records, headings = read_records(path, columns, [required], encoding), keyed(columns)
    rows = [Row(place, _known(place, record, headings)) for place, record in records]
    if rows and not any(required in row.cells for row in rows):
        raise MissingColumn(path, required, listed(records[0][1]))
    return rows


def read_records(
    path: Path,
    columns: Mapping[str, str],
    required: Collection[str],
    encoding: str = "utf-8",
    is_record: Callable[[Any], bool] | None = None,
) -> list[Record]:
    """The place and value of each record, with every field under the file's own heading.

    The arguments are those of `read_rows`, and any one of `required` will do. They serve to find the header, and
    to tell a record from a JSON value that wraps them all. `is_record` tells that where headings alone cannot.
    """
    suffix, headings = path.suffix.lower(), keyed(columns)
    if suffix not in SUFFIXES:
        raise DataError(f"Cannot read {path}: save it as one of {', '.join(SUFFIXES)}.")

    def has_plain_cell(value: Any) -> bool:
        cells = value.items() if isinstance(value, dict) else ()
        return any(column_of(key, headings) in required and not isinstance(cell, list | dict) for key, cell in cells)

    if suffix == ".xlsx":
        tables = workbook_tables(path, headings, required)
        filled = {sheet: records for sheet, table in tables.items() if (records := records_of(table))}
        if len(filled) > 1:
            raise DataError(
                f"{path} has such a table on several sheets ({', '.join(filled)}). Keep one sheet per file."
            )
        return next(iter(filled.values()), [])
    if suffix == ".parquet":
        return read_parquet(path)
    text = read_text(path, encoding)
    if suffix in JSON_SUFFIXES or opens_as_json(text):
        return unpack_records(list(json_records(path, text)), is_record or has_plain_cell)
    lines = lines_of(text)
    return records_of(checked_table(path, lines, *header_line(path, lines, headings, required)))


def records_of(table: Sequence[SheetRow]) -> list[Record]:
    """The rows under a header, without empty ones and repeats of the header."""
    header, *body = table
    names: dict[str, None] = {}
    for name in map(str, header.cells):
        # Padding keeps a repeated heading apart, so that reading that column is refused as ambiguous.
        names[name.ljust(MAX_HEADING_CHARACTERS) + str(len(names)) if name in names else name] = None
    return [
        (row.place, dict(zip(names, row.cells, strict=False)))
        for row in body
        if "".join(map(str, row.cells)).strip() and row.cells != header.cells
    ]


def workbook_tables(path: Path, headings: Mapping[str, str], required: Collection[str]) -> dict[str, list[SheetRow]]:
    """The table of each sheet that has a header."""
    sheets, starts = read_sheets(path), {}
    for sheet, rows in sheets.items():
        if start := first_header(islice(rows.items(), MAX_HEADER_LINE), headings, required):
            starts[sheet] = start
    if sheets and not starts:
        sheet = max(sheets, key=lambda sheet: len(sheets[sheet]))
        starts[sheet] = _lone_header(path, dict(islice(sheets[sheet].items(), TITLE_ROWS)), headings, required)
    return {
        sheet: [SheetRow(f"{path}, sheet '{sheet}'", at, cells) for at, cells in sheets[sheet].items() if at >= start]
        for sheet, start in starts.items()
    }


def lines_of(text: str) -> list[str]:
    """`splitlines` would also break at separators that a reply may hold."""
    return io.StringIO(text, newline=None).readlines()


def header_line(
    path: Path, lines: Sequence[str], headings: Mapping[str, str], required: Collection[str]
) -> tuple[int, str]:
    """The header's place among the lines of a text, and its separator."""
    if found := find_header(lines, headings, required):
        return found
    rows = {at: max(possible_headings(line), key=len) for at, line in enumerate(lines[:TITLE_ROWS])}
    start = _lone_header(path, rows, headings, required)
    return start, max(SEPARATORS, key=lines[start].count)


def csv_rows(
    path: Path, lines: Sequence[str], start: int, separator: str, quote: str | None = '"', keep_spaces: bool = False
) -> Iterator[SheetRow]:
    """Every row from the line at `start` on, the empty ones too."""
    reader = csv.reader(
        lines[start:], delimiter=separator, quotechar=quote, strict=True, skipinitialspace=not keep_spaces
    )
    sheet, line = str(path), start + 1
    try:
        for number, cells in enumerate(reader, start + 1):
            yield SheetRow(sheet, number, list(map(_cell, cells)), line)
            line = start + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise DataError(
                f"{path}, line {line} has a cell of over {csv.field_size_limit():,} characters. "
                "Close its quotation. If it holds a whole list of messages, save the file as JSONL or Parquet. "
                f"One message may have at most {MAX_CELL_CHARACTERS:,}."
            ) from error
        raise DataError(f"{path}, line {line} is not valid CSV ({error}). Check its quotes.") from error


def checked_table(path: Path, lines: Sequence[str], start: int, separator: str) -> list[SheetRow]:
    """For a table of free text, in which nothing else would show that a cell has run into its neighbour."""
    try:
        return list(_whole_rows(csv_rows(path, lines, start, separator), lines, separator))
    except DataError:
        if separator != "\t" or any('""' in line for line in lines):
            raise
        # Scripts write tab-separated text without quoting, so that a quotation mark is only text.
        return list(_whole_rows(csv_rows(path, lines, start, separator, quote=None), lines, separator))


def _known(place: str, record: Any, headings: Mapping[str, str]) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise DataError(f"{place} is not a JSON object.")
    keys = list(record)
    return {column: record[keys[at]] for column, at in locate(keys, headings, place).items()}


def _cell(text: str) -> str | Unreadable:
    return Unreadable.error(text) if text in _SPREADSHEET_ERRORS else text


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


def _whole_rows(rows: Iterable[SheetRow], lines: Sequence[str], separator: str) -> Iterator[SheetRow]:
    width = 0
    for row in rows:
        cells = list(map(str, row.cells))
        width = width or max(at for at, name in enumerate(cells) if name.strip()) + 1
        if "".join(cells[width:]).strip():
            raise DataError(f"{row.place} has more cells than the header. Quote text that holds {separator!r}.")
        if separator == "," and row.line and _SPILLED_SENTENCE.fullmatch(lines[row.line - 1].strip()):
            raise DataError(
                f"{row.place} seems to have a sentence that runs over two cells. Quote text that holds ','."
            )
        if any(_is_a_row(line, separator, width) for cell in cells for line in cell.split("\n")[1:]):
            raise DataError(f"{row.place} opens a quotation that takes in the rows below it. Check its quotes.")
        yield row


def _is_a_row(line: str, separator: str, width: int) -> bool:
    """Prose puts a space after its commas, except inside a number."""
    tight = re.findall(rf"{re.escape(separator)}(?! |[0-9]{{3}}\b)", line.strip())
    return len(tight) >= (1 if separator == "\t" and width == 2 else 2)
