"""One message for a corpus file that cannot be used."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import DataError

_UNREADABLE = (OSError, EOFError, ValueError, RecursionError, zipfile.BadZipFile, tarfile.TarError, zlib.error)
_MALFORMED = (LookupError, AttributeError, TypeError)


def damaged(origin: Path, corpus: str, url: str, problem: str) -> DataError:
    return DataError(
        f"{origin} is damaged or is not {corpus}: {problem}.\nReplace it with {url}, point --data-dir at a "
        "good copy, or try --task sample."
    )


@contextmanager
def reading(origin: Path, corpus: str, url: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise damaged(origin, corpus, url, str(error)) from error
    except _MALFORMED as error:
        raise damaged(origin, corpus, url, f"it lacks a part or has a malformed one ({error})") from error
