"""Read text and JSON files, with errors that name the file and line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.core.errors import DataError

MAX_FILE_BYTES = 2**30

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_LIST_PER_LINE = re.compile(r"\s*\[.*\][ \t\r]*\n\s*\[")
_OPENS_AS_JSON = re.compile(r'\s*(?:\[\s*){0,2}\{\s*"[^"\n]*"\s*:')


def require_size(path: Path, size: int, max_bytes: int = MAX_FILE_BYTES) -> None:
    if size > max_bytes:
        raise DataError(f"{path} holds more than the limit of {max_bytes // 2**20:,} MiB.")


def read_text(path: Path, encoding: str = "utf-8", max_bytes: int = MAX_FILE_BYTES) -> str:
    """A text file's contents, without any byte order mark."""
    try:
        require_size(path, path.stat().st_size, max_bytes)
        return path.read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding "
            "(task.encoding for a corpus, --encoding for outputs)."
        ) from error
    except LookupError as error:
        raise DataError(f"Unknown encoding '{encoding}'.") from error


def read_json(path: Path, encoding: str = "utf-8") -> Iterator[tuple[str, Any]]:
    """The place and value of each record, in a file of JSON lines or one that holds a JSON list."""
    return json_records(path, read_text(path, encoding))


def opens_as_json(text: str) -> bool:
    """Whether a text starts with a JSON object, whatever its file is called."""
    return bool(_OPENS_AS_JSON.match(text))


def json_records(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    text = text.rstrip()
    is_list = text.lstrip().startswith("[") and text.endswith("]") and not _LIST_PER_LINE.match(text)
    position, end = (text.index("[") + 1, len(text) - 1) if is_list else (0, len(text))
    line, counted, number = 1, 0, 0
    decoder = json.JSONDecoder()
    while (gap := _BETWEEN_RECORDS.match(text, position)) and (position := gap.end()) < end:
        line, counted, number = line + text.count("\n", counted, position), position, number + 1
        place = f"{path}, line {line}" + (f" (record {number})" if is_list else "")
        try:
            record, position = decoder.raw_decode(text, position)
        except RecursionError as error:
            raise DataError(f"{place} is nested too deeply to read.") from error
        except ValueError as error:
            raise DataError(f"{place} is not a whole JSON value ({error}).") from error
        yield place, record
