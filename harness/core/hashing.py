"""Stable hashes and seeds."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: str | int) -> int:
    """A 31-bit seed, which every server accepts, that depends on `parts` and nothing else."""
    return int(digest(parts)[:8], 16) >> 1


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(folder: Path) -> str:
    """A hash of the names and contents of the files directly in a folder."""
    return digest({path.name: file_digest(path) for path in folder.iterdir() if path.is_file()})
