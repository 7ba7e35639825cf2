"""Read a built-in corpus's files, with one message for any that is damaged or far too large."""

import io
import json
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import DataError

MAX_CORPUS_BYTES = 256 * 2**20

# RuntimeError is for a zip with a password or an unknown compression.
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error)
_MALFORMED = (LookupError, AttributeError, TypeError)


def require_size(name: str, size: int) -> None:
    """For use within `reading`, as are the readers below."""
    if size > MAX_CORPUS_BYTES:
        raise ValueError(f"{name} holds more than the limit of {MAX_CORPUS_BYTES // 2**20} MiB")


def read_file(path: Path) -> bytes:
    require_size(path.name, path.stat().st_size)
    return path.read_bytes()


def unzip(archive: bytes, name: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(archive)) as members, members.open(name) as member:
        require_size(name, size := members.getinfo(name).file_size)
        return member.read(size)  # no more is unpacked than the archive declares


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it cannot be read as JSON ({error})") from error


def tidy(text: str) -> str:
    """Copies of a corpus differ in padding, and must give the same turns."""
    return " ".join(text.split())


def damaged(origin: Path, corpus: str, url: str, problem: str) -> DataError:
    return DataError(
        f"{origin} is damaged or is not {corpus}: {problem}.\nReplace it with {url}, point --data-dir at a "
        "good copy, or try --task sample."
    )


@contextmanager
def reading(origin: Path, corpus: str, url: str, part: str | None = None) -> Iterator[None]:
    """`part` names what is being read, if it is less than the whole file."""
    try:
        yield
    except _UNREADABLE as error:
        raise damaged(origin, corpus, url, f"in {part}, {error}" if part else str(error)) from error
    except _MALFORMED as error:
        is_field = part and isinstance(error, KeyError)
        problem = f"lacks the field {error}" if is_field else f"lacks a part or has a malformed one ({error})"
        raise damaged(origin, corpus, url, f"{part or 'it'} {problem}") from error
