"""From filled-in sheets to each rater's grades. Whatever could be misread is refused, by its cell."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import DataError
from harness.core.parsing import INVISIBLE, label_key
from harness.core.text import require_size
from harness.data.corpus import wording
from harness.data.reading.headings import is_header, keyed, locate
from harness.data.reading.tables import MissingColumn, SheetRow, csv_rows, header_line, lines_of, workbook_tables
from harness.data.reading.workbook import Unreadable
from harness.judges.criteria import CRITERIA, HIGHEST, LOWEST, applies
from harness.studies.rating.schema import Key
from harness.studies.rating.writing import ITEM, REPLY, WIDTHS

RATER = "rater"
SUFFIXES = (".xlsx", ".csv", ".tsv", ".txt")
PROBLEMS_SHOWN = 10
SCALE = f"a whole number from {LOWEST} to {HIGHEST}"

_HEADINGS = keyed({name: name for name in (*WIDTHS, RATER)})
_GRADE = re.compile(rf"'?([{LOWEST}-{HIGHEST}])(?:[.,]0*)?(?:[eE]\+?0+)?(?: ?/ ?{HIGHEST})?")
_NO_GRADE = re.compile(r"|n[./]?a\.?|[-–—]+", re.IGNORECASE)

Grades = dict[str, dict[str, float]]
"""One rater's, by item and then by dimension."""


def read_ratings(files: Sequence[Path], key: Key) -> tuple[dict[str, Grades], list[str]]:
    """Each rater's grades, and notes on what was left out. A file is one rater, unless it has a `rater` column."""
    reader = _Reader(key)
    for path in files:
        reader.read(path, path.stem if sum(other.stem == path.stem for other in files) == 1 else str(path))
    if problems := reader.problems:
        more = [f"And {len(problems) - PROBLEMS_SHOWN} more."] if len(problems) > PROBLEMS_SHOWN else []
        raise DataError("\n".join(["Nothing was imported. Correct these:", *problems[:PROBLEMS_SHOWN], *more]))
    if not reader.raters:
        raise DataError("\n".join(["There are no ratings to import.", *reader.notes]))
    return reader.raters, reader.notes


@dataclass(frozen=True)
class _Filled:
    """A row under its header. A column is given by its name, or by its place."""

    row: SheetRow
    header: SheetRow
    columns: Mapping[str, int]

    def text(self, column: str | int) -> str:
        return _text(self.row, self._at(column))

    def place(self, column: str | int) -> str:
        from openpyxl.utils import get_column_letter

        return f"{self.row.sheet}, cell {get_column_letter(self._at(column) + 1)}{self.row.number}"

    def _at(self, column: str | int) -> int:
        return self.columns.get(column, len(self.row.cells)) if isinstance(column, str) else column


def read_sheet(path: Path) -> list[_Filled]:
    """Sheets that were pasted below each other may each have their columns in another order."""
    rows = []
    for table in _tables(path):
        for row in table:
            if row is table[0] or is_header(row.cells, _HEADINGS, [ITEM]):
                header, columns = row, locate(row.cells, _HEADINGS, row.place)
            else:
                rows.append(_Filled(row, header, columns))
    return rows


def _tables(path: Path) -> list[list[SheetRow]]:
    """Codes and grades are ASCII, so a guess at the encoding is safe here, as it is not for a corpus."""
    from charset_normalizer import from_path

    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"Cannot read {path}. Save it as .xlsx or .csv, and move this file out of the sheets' folder.")
    if path.suffix.lower() == ".xlsx":
        return list(workbook_tables(path, _HEADINGS, [ITEM]).values())
    require_size(path, path.stat().st_size)
    text = from_path(path, threshold=math.inf).best()  # a garbled reply is no sign of another encoding
    lines = lines_of(str(text or ""))
    return [list(csv_rows(path, lines, *header_line(path, lines, _HEADINGS, [ITEM])))]


def _text(row: SheetRow, at: int) -> str:
    cell = row.cells[at] if at < len(row.cells) else ""
    return cell.what if isinstance(cell, Unreadable) else INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)).strip()


class _Reader:
    def __init__(self, key: Key) -> None:
        self.raters: dict[str, Grades] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._key = key
        self._codes = {label_key(code): code for code in key.items}
        self._owners: defaultdict[str, set[str]] = defaultdict(set)
        for code, item in key.items.items():
            self._owners[wording(unicodedata.normalize("NFKC", item.sample.response))].add(code)

    def read(self, path: Path, rater: str) -> None:
        try:
            rows = read_sheet(path)
        except MissingColumn:
            found = self.notes if path.suffix.lower() == ".txt" else self.problems  # more often a note than a sheet
            found.append(f"{path} is not a rating sheet: it has no header row with '{ITEM}' and the criteria.")
            return
        kept = needless = 0
        for row in rows:
            rater = row.text(RATER).casefold() or rater  # a name may stand only in the first of its rows
            if (code := self._code(row)) is None:
                continue
            self.problems += _strays(row)
            for dimension, grade in self._grades(row, code):
                if not applies(dimension, self._key.items[code].sample):
                    needless += 1
                    continue
                kept += 1
                if self.raters.setdefault(rater, {}).setdefault(code, {}).setdefault(dimension, grade) != grade:
                    self.problems.append(f"{row.place(dimension)} contradicts the same rater's earlier row for {code}.")
        missing = [name for name in CRITERIA if not any(name in row.columns for row in rows)]
        applying = {
            f"{path} holds no ratings, and is left out.": not kept,
            f"{path} has no column for: {', '.join(missing)}.": kept and missing,
            f"{path} rates the alignment of {needless} replies without a strategy, which is left out.": needless,
        }
        self.notes += [note for note, happened in applying.items() if happened]

    def _code(self, row: _Filled) -> str | None:
        typed, reply = row.text(ITEM), wording(row.text(REPLY))
        if (code := self._codes.get(label_key(typed))) is None:
            if not all(_NO_GRADE.fullmatch(row.text(dimension)) for dimension in CRITERIA):
                what = f"'{typed[:60]}', which is no item of this key" if typed else "no item code beside its ratings"
                self.problems.append(f"{row.place(ITEM)} has {what}.")
        elif reply and reply in self._owners and code not in self._owners[reply]:
            self.problems.append(f"{row.place(REPLY)} is another item's reply. Were only some columns sorted?")
        return code

    def _grades(self, row: _Filled, code: str) -> Iterator[tuple[str, float]]:
        for dimension in CRITERIA:
            if grade := _GRADE.fullmatch(text := row.text(dimension)):
                yield dimension, float(grade[1])
            elif not _NO_GRADE.fullmatch(text):
                self.problems.append(f"{row.place(dimension)} ({dimension} of {code}) is '{text[:60]}', not {SCALE}.")


def _strays(row: _Filled) -> Iterator[str]:
    """A grade outside the criteria's columns means that a row has shifted, or that a heading was changed."""
    missing = [name for name in CRITERIA if name not in row.columns]
    for at in range(min(row.columns.values()), len(row.row.cells)):
        if at not in row.columns.values() and _GRADE.fullmatch(row.text(at)):
            if not (heading := _text(row.header, at)):
                yield f"{row.place(at)} has a grade under no heading. Has its row shifted?"
            elif missing:
                yield f"{row.place(at)} has a grade under '{heading[:60]}', and no column is named '{missing[0]}'."
