"""Undo what exports do to records: wrap them in a key, turn them into columns, or write a list as text."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from typing import Any

from harness.core.errors import DataError

Record = tuple[str, Any]
"""A value, after the words that name its place in a file."""

SPLIT_NAMES = frozenset(("train", "training", "validation", "valid", "val", "dev", "test", "testing"))

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_OPENS_AS_DATA = re.compile(r"""\s*(?:\[\s*(?:[\[{("'\]]|array\()|\{\s*["'])""")
# NumPy, and so a CSV file that pandas wrote from Parquet, prints a list with no commas and wraps inner ones.
_NUMPY_MARKS = re.compile(rf"""({_QUOTED}|[\]}}])(\s+(?=['"\[{{]|array\())?|\barray(?=\()|,\s*dtype=\w+""")


def unpack_cell(value: Any) -> Any:
    """The list or mapping that a text spells, as JSON or as Python prints it. Anything else stays as it is."""
    if not isinstance(value, str) or not _OPENS_AS_DATA.match(value):
        return value
    try:
        return json.loads(value, strict=False)
    except (ValueError, RecursionError):
        literal = _NUMPY_MARKS.sub(lambda found: (found[1] or "") + ("," if found[2] else ""), value.strip())
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in prose
            return ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def unpack_records(records: list[Record], is_record: Callable[[Any], bool]) -> list[Record]:
    """The records of a file. One that is a single value may hold them all, unless `is_record` takes it for one."""
    records = [(place, unpack_cell(record)) for place, record in records]
    return (len(records) == 1 and _inside(*records[0], is_record)) or records


def _inside(place: str, value: Any, is_record: Callable[[Any], bool], depth: int = 3) -> list[Record]:
    if not isinstance(value, dict) or not value or not depth:
        return []
    if is_record(value):
        return [(place, value)]
    place = place.removesuffix(", line 1")
    if rows := _numbered(place, _transposed(value), is_record):
        return rows
    if all(map(is_record, value.values())) and not value.keys() <= SPLIT_NAMES:
        is_named = [isinstance(each, list) or "id" in map(str.lower, each) for each in value.values()]
        return [
            (f"{place}, record '{key}'", each if named else {"id": key} | each)
            for (key, each), named in zip(value.items(), is_named, strict=True)
        ]
    found = {
        key: rows
        for key, each in value.items()
        if (
            rows := _numbered(f"{place}, '{key}'", each, is_record)
            or _inside(f"{place}, '{key}'", each, is_record, depth - 1)
        )
    }
    if found and all(key.lower() in SPLIT_NAMES for key in found):
        return [(at, {"split": key} | row) for key, rows in found.items() for at, row in rows]
    if len(found) > 1:
        raise DataError(
            f"{place} has records under several keys, such as {', '.join(list(found)[:3])}. If each key is a dialogue, "
            "name the field that holds its messages with --set task.columns.messages=FIELD. "
            "Otherwise keep one list per file."
        )
    return found.popitem()[1] if found else []


def _numbered(place: str, rows: Any, is_record: Callable[[Any], bool]) -> list[Record]:
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        return []
    rows = [row.get("row", row) if "row_idx" in row else row for row in rows]  # as the Hub's viewer serves them
    return [(f"{place}, record {at}", row) for at, row in enumerate(rows, 1)] if any(map(is_record, rows)) else []


def _transposed(table: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of a table that is stored by column, in any of the ways of pandas and `datasets`."""
    names, columns = table.get("columns"), list(table.values())
    if isinstance(names, list) and isinstance(rows := table.get("data"), list):
        fits = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return [dict(zip(map(str, names), row, strict=True)) for row in rows] if fits else None
    if all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        columns = [[each[index] for index in columns[0]] for each in columns]
    if all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    return None
