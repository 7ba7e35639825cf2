"""Stable hashes and seeds."""

import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Collection, Iterator, Set
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from harness.errors import LIBRARY_PATHS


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
    """A hash of functions, and of the helpers and constants that they name, outside libraries."""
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
        for name, value in _named(function, dict.fromkeys(name for code in codes for name in code.co_names)):
            if _is_constant(value):
                parts.append([name, repr(sorted(value, key=repr) if isinstance(value, Set) else value)])
            elif (home := getattr(value, "__module__", "")) == function.__module__ or _is_own(sys.modules.get(home)):
                waiting += vars(value).values() if isinstance(value, type) else [value]
    return digest(parts)


def _named(function: FunctionType, names: Collection[str]) -> list[tuple[str, Any]]:
    """What the names mean in the function's module, and in the user's other modules that it names."""
    scopes = [function.__globals__, *map(vars, filter(_is_own, map(function.__globals__.get, names)))]
    return [(name, scope[name]) for scope in scopes for name in names if name in scope]


def _is_own(module: object) -> bool:
    return isinstance(module, ModuleType) and not (getattr(module, "__file__", None) or "<").startswith(LIBRARY_PATHS)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_constant(value: object) -> bool:
    if isinstance(value, dict):
        return _is_constant(list(value.items()))
    if isinstance(value, tuple | list | Set):
        return all(each is None or _is_constant(each) for each in value)
    return isinstance(value, str | int | float)
