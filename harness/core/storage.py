"""Read and write our own files: versioned JSON, and JSON lines that grow."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from pydantic import BaseModel, TypeAdapter, ValidationError

from harness.core.errors import DataError, HarnessError
from harness.core.text import json_records, read_text

FORMAT = 1

_as_json = partial(TypeAdapter(Any).dump_python, mode="json")


class Versioned(BaseModel):
    format: int = FORMAT


Stored = TypeVar("Stored", bound=Versioned)
Line = TypeVar("Line")


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, so that a kill leaves the old contents or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.partial")
    draft.unlink(missing_ok=True)  # in someone else's folder it could be a link
    try:
        draft.write_text(text, "utf-8")
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None  # a failed write names no file
    draft.replace(path)


def write_file(path: Path, contents: Versioned) -> None:
    write_text(path, to_json(contents, indent=2))


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, also of records, and a line break. It is ASCII, so it is safe to print whatever text it holds."""
    return json.dumps(value, indent=indent, allow_nan=False, default=_as_json) + "\n"


def read_file(path: Path, kind: type[Stored]) -> Stored:
    try:
        contents = json.loads(read_text(path))
        version = contents.get("format") if isinstance(contents, dict) else None
        if not isinstance(version, int):
            raise DataError(f"{path} was not written by harness: it has no format number.")
        if version > FORMAT:
            raise DataError(f"{path} has format {version}, from a newer release. Upgrade dialogue-harness.")
        return kind.model_validate(contents)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is damaged: {reason(error)}.") from error


def complete_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """The JSON lines of a file that grows, without a last one that a kill cut short."""
    try:
        text = path.read_text("utf-8", errors="replace") if path.exists() else ""
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    return json_records(path, text[: text.rfind("\n") + 1])


def read_lines(path: Path, codec: TypeAdapter[Line]) -> list[Line]:
    lines = []
    for place, value in complete_lines(path):
        try:
            lines.append(codec.validate_python(value))
        except ValidationError as error:
            raise DataError(f"{place} is damaged: {reason(error)}.") from error
    return lines


class Appender:
    """Adds lines to a file at once, so that a kill loses none that was finished."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._failure: OSError | None = None

    def add(self, lines: str) -> None:
        if self._failure is None:  # a failed write may have left half a line, which must stay the last
            try:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(lines)
                return
            except OSError as error:
                self._failure = error
        raise HarnessError(f"Cannot write to {self._path}: {self._failure.strerror}.") from self._failure


@contextmanager
def locked(lock: Path, place: Path) -> Iterator[None]:
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout as error:
        raise HarnessError(f"Another process is working in {place}.") from error
    with held:
        yield


def reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
    return str(error)


def cache_folder() -> Path:
    """Where calls are cached and corpora are downloaded."""
    return Path(os.environ.get("HARNESS_CACHE") or user_cache_path("dialogue-harness")).expanduser()


def can_write_in(folder: Path) -> bool:
    """A run may lie in a colleague's folder. This is tried, since permissions say nothing of mounts and drives."""
    try:
        with TemporaryFile(dir=next(path for path in (folder, *folder.parents) if path.exists())):
            return True
    except PermissionError:
        return False
    except OSError as error:
        if error.errno == errno.EROFS:
            return False
        raise
