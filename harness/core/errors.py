"""The failures that reach users as one message, each with its exit status."""

import errno
import os
import re
import shlex
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

LIBRARY_PATHS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")
"""How the names of files that are not the user's own begin."""
NEW_RUN = "That starts a new run, so if you gave --out, give another folder."
"""Follows advice to change a setting that may have shaped saved work."""
# Python, safetensors and SQLite each raise their own class, so a full disk is known by its words.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full")


class HarnessError(Exception):
    """A failure whose message says what went wrong and what to do next."""

    exit_status = 1


class ConfigError(HarnessError):
    """A name, option, model or key cannot be used."""

    exit_status = 2


class DataError(HarnessError):
    """A corpus, run folder or other input file is missing or damaged."""

    exit_status = 2


class CallError(HarnessError):
    """One model call failed. Other calls may still succeed."""


class TrainingError(HarnessError):
    """Training cannot go on."""


class DiskFull(HarnessError):
    """No further work could be saved."""


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, DiskFull) or not _found_no_room(error):
            raise
        raise DiskFull(
            f"The disk is full. Finished work is kept: free some space, then run the same command again.\n{error}"
        ) from error


def _found_no_room(error: BaseException | None) -> bool:
    """Our own messages do not count, since they may quote a server whose disk is full."""
    if isinstance(error, HarnessError):
        return _found_no_room(error.__cause__)
    return any(words in str(error) for words in _NO_ROOM)


@contextmanager
def naming_role(*roles: str) -> Iterator[None]:
    """A back end does not know its role, so its advice says ROLE. Whoever uses it for a role does so inside this.

    Where any of several roles may be at fault, the advice is to set the option for each.
    """

    def for_each(setting: re.Match[str]) -> str:
        return " ".join(setting[0].replace("ROLE", role, 1) for role in roles) or setting[0]

    try:
        yield
    except HarnessError as error:
        for each in (error, getattr(error, "otherwise", error)):
            each.args = (re.sub(r"(?:--set )?models\.ROLE\.[\w=]+", for_each, str(each)),)
        raise


def explain(error: BaseException) -> str:
    """An exception in one line, with the place in the user's own code that led to it."""
    if isinstance(error, HarnessError):
        return str(error)
    if isinstance(error, PermissionError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(LIBRARY_PATHS)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        declared = (line.partition(";") for line in requires("dialogue-harness") or ())
        needed = [package for package, _, marker in declared if marker.strip() == f'extra == "{extra}"']
        raise ConfigError(f"This needs the {extra} extra. Run: pip install {shlex.join(needed)}")


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> ConfigError:
    """Describe a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return ConfigError(f"Unknown {kind} '{name}'. {hint} {advice}".strip())
