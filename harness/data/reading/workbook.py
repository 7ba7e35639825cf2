"""Read the binary formats: the cells of an XLSX workbook as text, and the rows of a Parquet file."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.errors import DataError
from harness.core.text import require_size

MAX_ROWS = 2**20  # Excel's own
MAX_CELLS = 25_000_000


@dataclass(frozen=True)
class Unreadable:
    """A cell whose typed text the spreadsheet has lost. It is an error only in a column that is read."""

    what: str

    @classmethod
    def error(cls, code: str) -> "Unreadable":
        return cls(f"the spreadsheet error {code}")


Rows = dict[int, list[str | Unreadable]]
"""The rows that hold anything, by number."""


def read_sheets(path: Path) -> dict[str, Rows]:
    """Each visible sheet, by name."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            sheets: dict[str, Rows] = {}
            for name, number, row in _rows(path, load_workbook(file, read_only=True, data_only=True)):
                if filled := {at: _text(cell) for at, cell in enumerate(row) if cell.value is not None}:
                    sheets.setdefault(name, {})[number] = [filled.get(at, "") for at in range(max(filled) + 1)]
            return sheets
    except DataError:
        raise
    except Exception as error:  # a damaged workbook fails in its zip, its XML or its contents
        raise DataError(
            f"{path} is not a readable XLSX workbook ({error}). Save it again, without a password."
        ) from error


def _rows(path: Path, book: Any) -> Iterator[tuple[str, int, Any]]:
    """A small file can span billions of cells, as the gaps before each one are filled in."""
    spanned = 0
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
        for number, row in enumerate(sheet.iter_rows(), 1):
            spanned += len(row) or 1
            if number > MAX_ROWS or spanned > MAX_CELLS:
                limit = f"{MAX_ROWS:,} rows in a sheet" if number > MAX_ROWS else f"{MAX_CELLS:,} cells, gaps included"
                raise DataError(f"{path} spans more than the limit of {limit}. Copy its table into a new workbook.")
            if row:
                yield sheet.title, number, row


def _text(cell: Any) -> str | Unreadable:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable.error(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Unreadable(f"stored as a date or time ({value})")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def read_parquet(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The place and fields of each row. Lists and structs arrive as JSON's would."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        require_size(path, path.stat().st_size)
        with ParquetFile(path) as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            require_size(path, sum(group.total_byte_size for group in groups))
            if sum(group.column(at).num_values for group in groups for at in range(group.num_columns)) > MAX_CELLS:
                raise DataError(f"{path} holds more than the limit of {MAX_CELLS:,} values.")
            records, size = [], 0
            for batch in file.iter_batches(batch_size=256):
                require_size(path, size := size + batch.nbytes)  # a repeated text is stored, and declared, once
                records += batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{path} is not a readable Parquet file ({error}). Download or export it again.") from error
    return [(f"{path}, row {number}", record) for number, record in enumerate(records, 1)]
