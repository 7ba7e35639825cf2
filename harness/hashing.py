"""Stable hashes and seeds."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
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


def code_digest(*functions: Callable[..., Any] | None) -> str:
    """A hash of functions, and of the helpers and constants that they name in their own module."""
    parts: list[Any] = []
    seen: set[FunctionType] = set()
    waiting = list(functions)
    while waiting:
        function = waiting.pop()
        if not isinstance(function, FunctionType) or function in seen:
            continue
        seen.add(function)
        codes = list(_nested(function.__code__))
        try:
            parts.append(inspect.getsource(function))
        except OSError:  # typed at a prompt
            parts += [[code.co_code.hex(), code.co_names, list(filter(_is_constant, code.co_consts))] for code in codes]
        for name in dict.fromkeys(name for code in codes for name in code.co_names):
            value = function.__globals__.get(name)
            if _is_constant(value):
                parts.append([name, value])
            elif getattr(value, "__module__", None) == function.__module__:
                waiting.append(value)
    return digest(parts)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, str | int | float)
