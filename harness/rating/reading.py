"""Read filled-in rating sheets, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from harness.data.corpus import wording
from harness.data.headings import find_header, is_header, keyed, locate
from harness.data.text import require_size
from harness.data.workbook import Unreadable, read_sheets
from harness.errors import DataError
from harness.parsing import INVISIBLE, label_key
from harness.rating.criteria import CRITERIA, HIGHEST, LOWEST, applies
from harness.rating.schema import Key
from harness.rating.writing import ITEM, REPLY

RATER = "rater"
SUFFIXES = (".xlsx", ".csv", ".tsv", ".txt")
PROBLEMS_SHOWN = 10

_HEADINGS = keyed({name: name for name in (ITEM, REPLY, RATER, *CRITERIA)})
_GRADE = re.compile(rf"'?([{LOWEST}-{HIGHEST}])(?:[.,]0*)?(?: ?/ ?{HIGHEST})?")
_NO_GRADE = re.compile(r"|n[./]?a\.?|[-–—]+", re.IGNORECASE)

Grades = dict[str, dict[str, float]]
"""One rater's, by item and then by dimension."""
Cells = Sequence[str | Unreadable]


@dataclass(frozen=True)
class _Row:
    sheet: str
    number: int
    columns: Mapping[str, int]
    cells: Cells

    def text(self, column: str) -> str:
        at = self.columns.get(column, len(self.cells))
        cell = self.cells[at] if at < len(self.cells) else ""
        return (
            cell.what
            if isinstance(cell, Unreadable)
            else INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)).strip()
        )

    def place(self, column: str) -> str:
        from openpyxl.utils import get_column_letter

        return f"{self.sheet}, cell {get_column_letter(self.columns[column] + 1)}{self.number}"


def read_ratings(files: Sequence[Path], key: Key) -> tuple[dict[str, Grades], list[str]]:
    """Each rater's grades, and notes on what was left out. A file is one rater, unless it has a `rater` column."""
    raters: dict[str, Grades] = {}
    notes: list[str] = []
    problems: list[str] = []
    for path in files:
        name = path.stem if sum(other.stem == path.stem for other in files) == 1 else str(path)
        needless = found = 0
        for row, code in _items(path, key, problems):
            for dimension in CRITERIA:
                text, where = row.text(dimension), f"({dimension} of {code})"
                if _NO_GRADE.fullmatch(text):
                    continue
                if not (grade := _GRADE.fullmatch(text)):
                    scale = f"a whole number from {LOWEST} to {HIGHEST}"
                    problems.append(f"{row.place(dimension)} {where} is '{text[:60]}', not {scale}.")
                elif not applies(dimension, key.items[code].sample):
                    needless += 1
                else:
                    found += 1
                    grades = raters.setdefault(row.text(RATER).casefold() or name, {}).setdefault(code, {})
                    if grades.setdefault(dimension, float(grade[1])) != float(grade[1]):
                        problems.append(f"{row.place(dimension)} {where} contradicts the same rater's earlier row.")
        notes += [] if found else [f"{path} holds no ratings, and is left out."]
        notes += [f"{path} rates the alignment of {needless} replies without a strategy, which is left out."] * bool(
            needless
        )
    if problems:
        more = [f"And {len(problems) - PROBLEMS_SHOWN} more."] if len(problems) > PROBLEMS_SHOWN else []
        raise DataError("\n".join(["Nothing was imported. Correct these:", *problems[:PROBLEMS_SHOWN], *more]))
    if not raters:
        raise DataError(f"No rating has been filled in yet in {', '.join(map(str, files))}.")
    return raters, notes


def _items(path: Path, key: Key, problems: list[str]) -> Iterator[tuple[_Row, str]]:
    """The rows that belong to an item of the key, with its code."""
    codes = {label_key(code): code for code in key.items}
    owners: defaultdict[str, set[str]] = defaultdict(set)
    for code, item in key.items.items():
        owners[wording(unicodedata.normalize("NFKC", item.sample.response))].add(code)
    for row in _rows(path):
        typed, reply = row.text(ITEM), wording(row.text(REPLY))
        if (known := codes.get(label_key(typed))) is None:
            if not all(_NO_GRADE.fullmatch(row.text(dimension)) for dimension in CRITERIA):
                what = (
                    f"'{typed[:60]}', which is no item of this key"
                    if typed
                    else "no item code, but its row has ratings"
                )
                problems.append(f"{row.place(ITEM)} has {what}.")
        elif reply and reply in owners and known not in owners[reply]:
            problems.append(f"{row.place(REPLY)} is another item's reply. Were some columns sorted without the others?")
        else:
            yield row, known


def _rows(path: Path) -> Iterator[_Row]:
    has_header = False
    for sheet, table in _tables(path).items():
        columns = None
        for number, cells in enumerate(table, 1):
            if is_header(cells, _HEADINGS, ITEM):
                columns, has_header = locate(cells, _HEADINGS, f"{sheet}, row {number}"), True
                _require_known_headings(sheet, cells, columns)
            elif columns:
                yield _Row(sheet, number, columns, cells)
    if not has_header:
        raise DataError(f"{path} is not a rating sheet: it has no header row with '{ITEM}' and the criteria.")


def _require_known_headings(sheet: str, header: Cells, columns: Mapping[str, int]) -> None:
    """A renamed column would otherwise pass for one that was left empty."""
    others = [label_key(str(cell)) for at, cell in enumerate(header) if at not in columns.values()]
    for missing in CRITERIA.keys() - columns.keys():
        if near := [each for each in others if missing in each] or get_close_matches(missing, others, 1, 0.7):
            raise DataError(f"{sheet} has a column '{near[0]}' and none named '{missing}'. Restore that heading.")


def _tables(path: Path) -> Mapping[str, Sequence[Cells]]:
    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"Cannot read {path}. Save it as .xlsx or .csv.")
    if path.suffix.lower() == ".xlsx":
        return {f"{path}, sheet '{name}'": [cells for _, cells in rows] for name, rows in read_sheets(path).items()}
    return {str(path): _delimited(path)}


def _delimited(path: Path) -> list[Cells]:
    """Codes and grades are ASCII, so a guess at the encoding is safe here, as it is not for a corpus."""
    from charset_normalizer import from_path

    require_size(path, path.stat().st_size)
    lines = io.StringIO(str(from_path(path).best() or ""), newline=None).readlines()
    if not (header := find_header(lines, _HEADINGS, ITEM)):
        return []
    start, separator = header
    table: list[Cells] = [[] for _ in range(start)]
    try:
        for cells in csv.reader(lines[start:], delimiter=separator, strict=True, skipinitialspace=True):
            table.append(cells)
            if "".join(cells[len(table[start]) :]).strip():
                raise DataError(
                    f"{path}, row {len(table)} has more cells than the header. Quote text that holds {separator!r}."
                )
    except csv.Error as error:
        raise DataError(f"{path}, row {len(table) + 1} is not valid CSV ({error}). Check its quotes.") from error
    return table
