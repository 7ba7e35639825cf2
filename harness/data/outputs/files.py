"""Unpack a file of outputs or references into records: a table, a JSON list, or a text with one on each line."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from harness.core.errors import DataError
from harness.core.text import json_records, opens_as_json, read_text
from harness.data.reading.headings import column_of, find_header
from harness.data.reading.packing import unpack_cell, unpack_records
from harness.data.reading.tables import (
    JSON_SUFFIXES,
    TITLE_ROWS,
    checked_table,
    csv_rows,
    header_line,
    lines_of,
    read_records,
    records_of,
)

Records = list[tuple[str, dict[str, Any]]]

LINE = "\0line"
"""The heading of a value that has none, such as a line of text."""
BINARY_SUFFIXES = (".parquet", ".xlsx")


def read_output_file(path: Path, known: Mapping[str, str], wanted: Collection[str], encoding: str) -> Records:
    """`known` maps the key of each heading to a name for it, and a table has one of the `wanted` names.

    An empty line is a record, since leaving it out would shift the pairs of parallel files.
    """
    suffix = path.suffix.lower()
    if suffix in BINARY_SUFFIXES:
        return read_records(path, known, wanted, encoding)
    text = read_text(path, encoding)
    if suffix in JSON_SUFFIXES or opens_as_json(text):
        return _from_json(path, list(json_records(path, text)), known, wanted)
    if isinstance(listed := unpack_cell(text), list):
        return [(f"{path}, record {at}", {LINE: each}) for at, each in enumerate(listed, 1)]
    lines, is_table = lines_of(text), suffix in (".csv", ".tsv")
    if header := find_header(lines, known, wanted):
        return records_of(checked_table(path, lines, *header))
    for start, line in enumerate(lines[: TITLE_ROWS if is_table else 1]):
        heading = line.strip(' \t\n",;')
        if column_of(heading, known) in wanted and heading[-1].isalnum():  # "Answer?" is a reply
            if is_table and (beside := re.search("[,;\t]", line)):
                return _named_column(path, lines, start, heading, beside[0])
            return _one_column(path, lines, start + 1, heading, is_quoted=suffix == ".csv")
    if is_table and lines:
        return records_of(checked_table(path, lines, *header_line(path, lines, known, wanted)))
    if text.strip() and all("\t" in line.strip() for line in lines if line.strip()):
        raise DataError(
            f"{path} has a tab in every line, so it seems to be a table with no known headings. "
            "Save it as .tsv, with a first line that names each column, such as id, response or reference."
        )
    return _one_column(path, lines, 0, LINE, is_quoted=False)


def _one_column(path: Path, lines: list[str], start: int, heading: str, is_quoted: bool) -> Records:
    if not is_quoted:
        return [(f"{path}, line {at}", {heading: line}) for at, line in enumerate(lines[start:], start + 1)]
    records: Records = []
    for row in csv_rows(path, lines, start, ",", keep_spaces=True):
        # With one column, a comma that is not quoted can only be text.
        cells = list(filter(None, row.cells))
        records.append((row.place, {heading: cells[0] if len(cells) == 1 else ",".join(map(str, cells))}))
    return records


def _named_column(path: Path, lines: list[str], start: int, heading: str, separator: str) -> Records:
    """The one column with a heading, among others such as the index that pandas writes."""
    header, *rows = csv_rows(path, lines, start, separator)
    at = next(at for at, name in enumerate(header.cells) if str(name).strip())
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise DataError(f"{row.place} has more cells than the header. Quote text that holds {separator!r}.")
    return [(row.place, {heading: row.cells[at] if at < len(row.cells) else ""}) for row in rows]


def _from_json(path: Path, values: list[tuple[str, Any]], known: Mapping[str, str], wanted: Collection[str]) -> Records:
    def cells(value: Any) -> list[Any]:
        fields = value.items() if isinstance(value, dict) else ()
        return [cell for heading, cell in fields if column_of(heading, known) in wanted]

    def is_record(value: Any) -> bool:
        return any(isinstance(cell, str) or _is_one_text(cell) for cell in cells(value))

    if not any(isinstance(value, dict) for _, value in values):
        return [(place, {LINE: value}) for place, value in values]
    records = unpack_records(values, is_record)
    for place, record in records:
        if not isinstance(record, dict):
            raise DataError(f"{place} is not a JSON object, though other records are.")
    if len(records) != 1 or is_record(whole := records[0][1]):
        return records
    if any(isinstance(cell, list) for cell in cells(whole)):
        return _from_columns(path, whole, known)
    if not cells(whole) and all(any(map(str.isdigit, key)) for key in whole):
        return [(f"{path}, record '{key}'", {"id": key, LINE: value}) for key, value in whole.items()]
    return records


def _is_one_text(cell: Any) -> bool:
    return isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], str)


def _from_columns(path: Path, table: Mapping[str, Any], known: Mapping[str, str]) -> Records:
    """Lists side by side, among other things such as the authors' scores."""
    columns = {name: cells for name, cells in table.items() if isinstance(cells, list) and column_of(name, known)}
    if len({len(cells) for cells in columns.values()}) > 1:
        sizes = ", ".join(f"{len(cells):,} in '{name}'" for name, cells in columns.items())
        raise DataError(f"{path} holds lists of different lengths, so they cannot be paired: {sizes}.")
    rows = zip(*columns.values(), strict=True)
    return [(f"{path}, record {at}", dict(zip(columns, row, strict=True))) for at, row in enumerate(rows, 1)]
