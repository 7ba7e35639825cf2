"""From filled-in sheets to each rater's grades. Whatever could be misread is refused, by its cell."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.core.errors import DataError
from harness.core.parsing import label_key
from harness.data.corpus import wording
from harness.judges.criteria import CRITERIA, HIGHEST, LOWEST, applies
from harness.studies.rating.rows import RATER, Row, read_sheet
from harness.studies.rating.schema import Key
from harness.studies.rating.writing import ITEM, REPLY

PROBLEMS_SHOWN = 10
SCALE = f"a whole number from {LOWEST} to {HIGHEST}"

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
        if (rows := read_sheet(path)) is None:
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

    def _code(self, row: Row) -> str | None:
        typed, reply = row.text(ITEM), wording(row.text(REPLY))
        if (code := self._codes.get(label_key(typed))) is None:
            if not all(_NO_GRADE.fullmatch(row.text(dimension)) for dimension in CRITERIA):
                what = f"'{typed[:60]}', which is no item of this key" if typed else "no item code beside its ratings"
                self.problems.append(f"{row.place(ITEM)} has {what}.")
        elif reply and reply in self._owners and code not in self._owners[reply]:
            self.problems.append(f"{row.place(REPLY)} is another item's reply. Were only some columns sorted?")
        return code

    def _grades(self, row: Row, code: str) -> Iterator[tuple[str, float]]:
        for dimension in CRITERIA:
            if grade := _GRADE.fullmatch(text := row.text(dimension)):
                yield dimension, float(grade[1])
            elif not _NO_GRADE.fullmatch(text):
                self.problems.append(f"{row.place(dimension)} ({dimension} of {code}) is '{text[:60]}', not {SCALE}.")


def _strays(row: Row) -> Iterator[str]:
    """A grade outside the criteria's columns means that a row has shifted, or that a heading was changed."""
    missing = [name for name in CRITERIA if name not in row.columns]
    for at in range(min(row.columns.values()), len(row.cells)):
        if at not in row.columns.values() and _GRADE.fullmatch(row.text(at)):
            if not (heading := row.heading(at)):
                yield f"{row.place(at)} has a grade under no heading. Has its row shifted?"
            elif missing:
                yield f"{row.place(at)} has a grade under '{heading[:60]}', and no column is named '{missing[0]}'."
