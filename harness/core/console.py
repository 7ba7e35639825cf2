"""Messages and progress on standard error, and results on standard output."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Protocol, TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.measure import Measurement
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    RenderableColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Table
from rich.text import Text

from harness.core.launch import is_main_process

LOG_SECONDS = 10
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not is_main_process())
_stdout: ContextVar[TextIO | None] = ContextVar("stdout", default=None)


class Advance(Protocol):
    def __call__(self, status: str = "") -> None: ...


def plain(text: object, style: str = "") -> Text:
    """Text that a terminal shows as it stands: neither markup nor control codes take effect."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text)), style)


def say(message: str, style: str = "") -> None:
    _stderr.print(plain(message, style), soft_wrap=True)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


def fail(message: str) -> None:
    """Unlike other messages, this comes from every process under a launcher."""
    _stderr.quiet = False
    say(f"Error: {message}", "red")


def table(*headings: str, numeric: bool = True) -> Table:
    """A table whose first column names the rows."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=numeric)
    for index, heading in enumerate(headings):
        made.add_column(plain(heading), justify="right" if index and numeric else "left", overflow="fold")
    return made


def show(*results: RenderableType, wrap: bool = False) -> None:
    """Print results. Unless it may `wrap`, a wide table runs over rather than breaking up numbers."""
    stdout = Console(file=_stdout.get(), markup=False, highlight=False, emoji=False)
    terminal_width = stdout.width
    for result in results:
        if isinstance(result, str | Text):
            stdout.print(plain(result) if isinstance(result, str) else result, soft_wrap=True)
        else:
            needed = Measurement.get(stdout, stdout.options.update(width=1000), result).maximum
            stdout.width = max(terminal_width, 0 if wrap else needed)
            stdout.print(result)


def write(text: str) -> None:
    """Results as they stand, for another program to read."""
    (_stdout.get() or sys.stdout).write(text)


@contextmanager
def results_apart() -> Iterator[None]:
    """Within this, only `show` and `write` reach standard output. Whatever else is printed goes to standard error."""
    token = _stdout.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _stdout.reset(token)


@contextmanager
def no_progress() -> Iterator[None]:
    """Hide the bars of work that is only being rehearsed."""
    with _stderr.capture():
        yield


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Advance]:
    """A bar on a terminal. In a log, where a bar cannot move, a line now and then as well."""
    columns = RenderableColumn(plain(title)), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn()
    status_column = TextColumn("{task.description}", markup=False)
    logged = time.monotonic()
    with Progress(*columns, TimeRemainingColumn(), status_column, console=_stderr, refresh_per_second=2) as bar:
        row = bar.add_task("", total=total, completed=done)

        def advance(status: str = "") -> None:
            nonlocal done, logged
            done += 1
            bar.update(row, completed=done, description=status)
            live = _stderr.is_terminal or _stderr.is_jupyter
            if not live and done < total and time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                say(f"{title} {done}/{total} {status}".strip())

        yield advance
