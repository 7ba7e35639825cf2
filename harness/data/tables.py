"""Read rows from JSONL, CSV or TSV files as people save them."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import DataError
from harness.parsing import label_key

MAX_FILE_BYTES = 2**30
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Row:
    """The known columns of one row. `place` names its file and line."""

    place: str
    cells: dict[str, Any]


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """A text file's contents, without any byte order mark."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
        return path.read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding.upper()} text. Save it as UTF-8.") from error
    except LookupError as error:
        raise DataError(f"Unknown encoding '{encoding}'.") from error


def json_lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Each line's place and value. Only a line feed ends a line: JSON strings may hold other breaks."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            try:
                yield place, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise DataError(f"{place} is not a whole JSON value ({getattr(error, 'msg', error)}).") from error


def read_rows(path: Path, columns: Mapping[str, str], required: str, encoding: str = "utf-8") -> list[Row]:
    """Read a table. `columns` maps each accepted heading to its column, and other headings are ignored."""
    suffix = path.suffix.lower()
    if suffix not in (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt"):
        raise DataError(f"Cannot read {path}: save it as .jsonl, .csv or .tsv.")
    text = read_text(path, encoding)
    headings = {label_key(heading): column for heading, column in columns.items()}
    if "json" not in suffix:
        return _delimited_rows(path, text, headings, required)
    rows = []
    for place, value in json_lines(path, text):
        if not isinstance(value, dict):
            raise DataError(f"{place} is not a JSON object. Write one object per line.")
        keys = list(value)
        rows.append(Row(place, {column: value[keys[at]] for column, at in _locate(keys, headings, place).items()}))
    return rows


def _delimited_rows(path: Path, text: str, headings: Mapping[str, str], required: str) -> list[Row]:
    lines = io.StringIO(text).readlines()
    start, separator = _find_header(path, lines, headings, required)
    reader = csv.reader(lines[start:], delimiter=separator, strict=True, skipinitialspace=True)
    rows = []
    first_line = start + 1
    try:
        header = next(reader)
        places = _locate(header, headings, f"{path}, line {first_line}")
        first_line = start + reader.line_num + 1
        for cells in reader:
            place, first_line = f"{path}, line {first_line}", start + reader.line_num + 1
            if not "".join(cells).strip() or cells == header:
                continue
            if "".join(cells[max(at for at, name in enumerate(header) if name.strip()) + 1 :]).strip():
                raise DataError(f"{place} has more cells than the header. Quote text that holds {separator!r}.")
            rows.append(Row(place, {column: cells[at] for column, at in places.items() if at < len(cells)}))
    except csv.Error as error:
        raise DataError(f"{path}, line {first_line} is not valid CSV ({error}). Check its quotes.") from error
    return rows


def _find_header(path: Path, lines: list[str], headings: Mapping[str, str], required: str) -> tuple[int, str]:
    """The first line, and its separator, with the required column and another known one."""
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            found = {headings.get(label_key(cell)) for cell in line.split(separator)} - {None}
            if required in found and len(found) > 1:
                return index, separator
    known = ", ".join(dict.fromkeys(headings.values()))
    raise DataError(f"{path} has no header row with '{required}' and at least one more of: {known}.")


def _locate(names: list[str], headings: Mapping[str, str], place: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for index, name in enumerate(names):
        if (column := headings.get(label_key(name))) and places.setdefault(column, index) != index:
            raise DataError(f"{place}: both '{names[places[column]]}' and '{name}' could be the {column}.")
    return places
