"""Find a table's header and its columns, whatever their case and punctuation."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from harness.errors import DataError
from harness.parsing import label_key

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 1000
MAX_HEADING_CHARACTERS = 200


def keyed(columns: Mapping[str, str]) -> dict[str, str]:
    return {_heading_key(heading): column for heading, column in columns.items()}


@lru_cache(maxsize=1024)
def _heading_key(heading: object) -> str:
    return label_key(str(heading)[:MAX_HEADING_CHARACTERS]).replace(" ", "")


def is_header(cells: Sequence[Any], headings: Mapping[str, str], required: str) -> bool:
    found = {headings.get(_heading_key(cell)) for cell in cells} - {None}
    return required in found and len(found) > 1


def locate(names: Sequence[Any], headings: Mapping[str, str], place: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for index, name in enumerate(names):
        if (column := headings.get(_heading_key(name))) and places.setdefault(column, index) != index:
            raise DataError(f"{place}: both '{names[places[column]]}' and '{name}' could be the {column}. Rename one.")
    return places


def find_header(lines: Sequence[str], headings: Mapping[str, str], required: str) -> tuple[int, str] | None:
    """The header's place among the lines of a text, and its separator."""
    for start, line in enumerate(lines[:MAX_HEADER_LINE]):
        for separator in SEPARATORS:
            if is_header(line.split(separator), headings, required):
                return start, separator
    return None
