"""Read the cells of an XLSX workbook as text."""

import datetime
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import DataError
from harness.reading.text import require_size


@dataclass(frozen=True)
class Unreadable:
    """A cell whose typed text the spreadsheet has lost. It is an error only in a column that is read."""

    what: str


def read_sheets(path: Path) -> dict[str, list[tuple[str, list[str | Unreadable]]]]:
    """Each visible sheet's rows, with their places."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
                    sheets[sheet.title] = [
                        (f"{path}, sheet '{sheet.title}', row {number}", list(map(_text, row)))
                        for number, row in enumerate(sheet.iter_rows(), 1)
                    ]
            return sheets
    except DataError:
        raise
    except Exception as error:  # a damaged workbook fails in its zip, its XML or its contents
        raise DataError(
            f"{path} is not a readable XLSX workbook ({error}). Save it again, without a password."
        ) from error


def _text(cell: Any) -> str | Unreadable:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"the spreadsheet error {value}")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Unreadable(f"stored as a date or time ({value})")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
