"""Join a file of outputs with its parallel files of references and strategies."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.core.errors import ConfigError, DataError
from harness.core.parsing import label_key
from harness.core.records import Label
from harness.data.outputs.columns import Table, read_table
from harness.data.reading.headings import NO_COLUMN, listed
from harness.data.reading.tables import Row

_NUMBERS_ROWS = re.compile(r"(?:\b|_)(?:id|idx|index)$", re.IGNORECASE)
_NAMES_SYSTEMS = ("model", "model name", "model id", "method", "generator", "system name")
_NUMBERED = re.compile(r"\D*(\d{1,18})")


@dataclass(frozen=True)
class OutputFiles:
    """The files to score, and how to read them."""

    path: Path
    references: Sequence[Path] = ()
    strategies: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"

    @property
    def parallel(self) -> list[Path]:
        return [*self.references, *filter(None, [self.strategies])]

    def flags(self) -> list[str]:
        """The flags that read these files so, without their folders."""
        given = [("--references", path.name) for path in self.references]
        given += [("--strategies", self.strategies.name)] if self.strategies else []
        given += [("--column", f"{column}={heading}") for column, heading in sorted(self.columns.items())]
        return [word for pair in given for word in pair]


def read_pairs(files: OutputFiles, strategies: Sequence[Label]) -> tuple[list[Row], list[Table]]:
    """A row per reply, with what every file says of it, and the files as they were read."""
    tables = [read_table(files.path, "response", files.columns, strategies, files.encoding)]
    tables += [read_table(path, "reference", files.columns, strategies, files.encoding) for path in files.references]
    if files.strategies:
        tables.append(read_table(files.strategies, "strategy", files.columns, strategies, files.encoding))
    if files.references:
        if any(path.samefile(files.path) for path in files.references):
            raise ConfigError(f"--references names {files.path} itself. Give it the file of gold replies.")
        tables[0] = _without_references(tables[0])
    _require_one_system(tables[0])
    for table in tables:
        _require_distinct_ids(table)
    for column, heading in files.columns.items():
        if heading.lower() != NO_COLUMN and not any(table.heading(column) for table in tables):
            headings = listed(name for table in tables for name in (*map(table.heading, table.read), *table.unread))
            raise DataError(
                f"--column {column}: there is no heading '{heading}'. The headings are: {headings or 'none'}."
            )
    rows = tables[0].rows
    for table in tables[1:]:
        rows = _joined(
            replace(tables[0], rows=rows), table, is_in_order=files.columns.get("id", "").lower() == NO_COLUMN
        )
    # An empty line in every file parts two dialogues, or ends the files.
    return [row for row in rows if not _is_empty(row)], tables


def references_of(row: Row) -> list[str]:
    texts = (Row(row.place, {"reference": each}).text("reference") for each in row.cells.get("reference", ()))
    return list(filter(None, texts))


def _without_references(table: Table) -> Table:
    rows = [Row(row.place, {key: cell for key, cell in row.cells.items() if key != "reference"}) for row in table.rows]
    read = dict(table.read)
    return replace(table, rows=rows, unread=[*read.pop("reference", ()), *table.unread], read=read)


def _require_one_system(table: Table) -> None:
    """Several systems' replies to the same turns would be averaged as one's."""
    for heading in (heading for heading in table.unread if label_key(heading) in _NAMES_SYSTEMS):
        systems: dict[str, set[str]] = {}
        for record, row in zip(table.records, table.rows, strict=True):
            systems.setdefault(str(record.get(heading)), set()).update(references_of(row))
        if len(systems) > 1 and 2 * len(set.intersection(*systems.values())) > max(map(len, systems.values())):
            raise DataError(
                f"{table.path} answers the same turns for each '{heading}': {listed(systems)}. "
                "Score each from a file of its own."
            )


def _require_distinct_ids(table: Table) -> None:
    seen: dict[str, str] = {}
    for row in table.rows:
        if (id := row.text("id")) and seen.setdefault(id, row.place) != row.place:
            raise DataError(
                f"{row.place} repeats the id '{id}' of {seen[id]}. Keep one row per turn, with any further references "
                f"in a list. If the column names dialogues, pass --column dialogue={table.heading('id')}."
            )


def _joined(table: Table, other: Table, is_in_order: bool) -> list[Row]:
    if all(row.text("id") for row in (*table.rows, *other.rows)):
        by_id = {row.text("id"): row for row in other.rows}
        for row in table.rows:
            if row.text("id") not in by_id:
                raise DataError(
                    f"{row.place}: {other.path} has no id '{row.text('id')}'. "
                    "If the two are in one order, and their ids unrelated, pass --column id=none."
                )
        return [_merged(row, by_id[row.text("id")]) for row in table.rows]
    for each in (table, other):
        if each.path.suffix.lower() == ".xlsx":
            raise DataError(
                f"{each.path} cannot be paired by position, since a sheet does not keep its empty rows. "
                "Give both files an id column, or put the replies and the references in one sheet."
            )
    pairs = min(len(table.rows), len(other.rows))
    if not all(map(_is_empty, [*table.rows[pairs:], *other.rows[pairs:]])):
        raise DataError(
            f"{table.path} has {len(table.rows):,} entries and {other.path} has {len(other.rows):,}, so they cannot "
            "be paired. An empty reply needs a line of its own, and no reply may run over two lines."
        )
    if not is_in_order:
        _require_one_order(table, other)
    return list(map(_merged, table.rows, other.rows))


def _require_one_order(table: Table, other: Table) -> None:
    """Batch jobs and parallel workers return replies in any order, which a column that is not read may show."""
    for heading in (*table.read.get("id", ()), *table.unread):
        ours, theirs = ([str(record.get(heading)) for record in each.records] for each in (table, other))
        if ours == theirs or 2 * len(set(ours)) <= len(ours):
            continue
        if sorted(ours) == sorted(theirs):
            raise DataError(
                f"{table.path} and {other.path} have their '{heading}' in different orders. Sort them alike or, if it "
                f"names each turn once, pair them by it: --column {shlex.quote(f'id={heading}')}"
            )
        numbers = [int(found[1]) for found in map(_NUMBERED.fullmatch, ours) if found]
        counted = list(range(min(numbers, default=0), min(numbers, default=0) + len(ours)))
        if _NUMBERS_ROWS.search(heading) and sorted(numbers) == counted != numbers:
            raise DataError(
                f"{table.path} is not in the order of its '{heading}', so it may not be in that of {other.path}. "
                "Sort it by that number or, if the two are in one order as they stand, pass --column id=none."
            )


def _merged(row: Row, other: Row) -> Row:
    for column in ("id", "dialogue", "gold_strategy", "strategy"):
        if row.text(column) and other.text(column) and row.text(column) != other.text(column):
            raise DataError(
                f"{row.place} has the {column} '{row.text(column)}', but {other.place} has '{other.text(column)}'. "
                "The files must hold the same turns, in the same order."
            )
    cells = other.cells | {column: cell for column, cell in row.cells.items() if cell != "" or column == "response"}
    if "reference" in cells:
        cells["reference"] = [*row.cells.get("reference", ()), *other.cells.get("reference", ())]
    return Row(row.place, cells)


def _is_empty(row: Row) -> bool:
    texts = (cell for column, cell in row.cells.items() if column != "reference")
    return (
        bool(row.cells) and not references_of(row) and all(isinstance(cell, str) and not cell.strip() for cell in texts)
    )
