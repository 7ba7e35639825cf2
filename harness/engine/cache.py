"""Answers to model calls, stored by content in SQLite. Several processes may share the file."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from pydantic import TypeAdapter

from harness.core import console
from harness.core.errors import HarnessError

FILE_NAME = "calls-1.sqlite"  # the digit is the format: a new one gets a new file

Answer = TypeVar("Answer")


class Cache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with self._explained():
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            with FileLock(folder / f"{FILE_NAME}.lock"):  # SQLite does not wait its turn for this one
                self._database.execute("PRAGMA journal_mode=WAL")
            self._database.execute("PRAGMA synchronous=NORMAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, answer TEXT)")

    def get(self, key: str, codec: TypeAdapter[Answer]) -> Answer | None:
        with self._explained():
            row = self._database.execute("SELECT CAST(answer AS BLOB) FROM calls WHERE key = ?", (key,)).fetchone()
        try:
            return codec.validate_python(json.loads(row[0] or b"")) if row else None
        except ValueError:
            console.warn(f"An answer in the call cache {self._path} is damaged, so that call is made again.")
            return None

    def put(self, key: str, codec: TypeAdapter[Answer], answer: Answer) -> None:
        plain = codec.dump_python(answer, warnings=False)
        codec.validate_python(plain)  # a malformed answer is a failed call
        with self._explained():
            self._database.execute("INSERT OR REPLACE INTO calls VALUES (?, ?)", (key, json.dumps(plain)))

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise HarnessError(
                f"The call cache {self._path} cannot be used ({error}). Check that its disk has room and may be "
                "written, point HARNESS_CACHE elsewhere, or pass --no-cache."
            ) from error
        except sqlite3.Error as error:
            raise HarnessError(
                f"The call cache {self._path} is damaged ({error}). Delete it, or pass --no-cache. "
                "Run folders keep their finished work either way."
            ) from error
