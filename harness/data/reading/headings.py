"""Find a table's header and its columns, whatever their case and punctuation."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from harness.core.errors import DataError
from harness.core.parsing import label_key

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 1000
MAX_HEADING_CHARACTERS = 200
HEADINGS_SHOWN = 20
NO_COLUMN = "none"
_PACKED_CELL = re.compile(r"""[\[{]["']""")  # JSON in a cell, whose keys may look like headings

Place = TypeVar("Place")


def keyed(columns: Mapping[str, str]) -> dict[str, str]:
    return {heading_key(heading): column for heading, column in columns.items()}


def listed(headings: Iterable[Any]) -> str:
    """Headings, or other names from a file, as a message shows them: each once, shortened, and not too many."""
    names = list(dict.fromkeys(filter(None, (" ".join(str(name)[:40].split()) for name in headings))))
    return ", ".join(names[:HEADINGS_SHOWN]) + (", ..." if len(names) > HEADINGS_SHOWN else "")


@lru_cache(maxsize=4096)
def heading_key(heading: object) -> str:
    """The same for a heading in any case, spacing and punctuation."""
    return label_key(str(heading)[:MAX_HEADING_CHARACTERS]).replace(" ", "")


def column_of(heading: object, headings: Mapping[str, str]) -> str | None:
    return headings.get(heading_key(heading))


def is_header(cells: Sequence[Any], headings: Mapping[str, str], required: Collection[str], least: int = 2) -> bool:
    """Whether cells name a `required` column, among at least `least` known ones."""
    found = {column_of(cell, headings) for cell in cells} - {None}
    return not found.isdisjoint(required) and len(found) >= least


def locate(names: Sequence[Any], headings: Mapping[str, str], place: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for index, name in enumerate(names):
        if (column := headings.get(heading_key(name))) and places.setdefault(column, index) != index:
            first, second = listed([names[places[column]]]), listed([name])
            raise DataError(f"{place}: both '{first}' and '{second}' could be the {column}. Rename one.")
    return places


def find_header(lines: Sequence[str], headings: Mapping[str, str], required: Collection[str]) -> tuple[int, str] | None:
    """The header's place among the lines of a text, and its separator."""
    rows = (
        ((start, separator), cells)
        for start, line in enumerate(lines[:MAX_HEADER_LINE])
        for separator, cells in zip(SEPARATORS, possible_headings(line), strict=True)
    )
    return first_header(rows, headings, required)


def first_header(
    rows: Iterable[tuple[Place, Sequence[Any]]], headings: Mapping[str, str], required: Collection[str]
) -> Place | None:
    """It must know more columns than any row above it.

    Otherwise a row such as `assistant,Hello,Question` would stand in for a header that lacks the `required` column.
    """
    least = 2
    for place, cells in rows:
        if is_header(cells, headings, required, least):
            return place
        least = max(least, 1 + len({column_of(cell, headings) for cell in cells} - {None}))
    return None


def possible_headings(line: str) -> list[list[str]]:
    """A line's cells under each separator."""
    return [[] if _PACKED_CELL.search(line) else line.split(separator) for separator in SEPARATORS]
