"""Ctrl-C. A run survives a kill at any moment, so it need not wait for a long pass to end."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
STDERR = 2


@contextmanager
def stopping_at_once() -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def stop(*_: object) -> None:
    show_cursor = "\x1b[?25h" if os.isatty(STDERR) else ""
    os.write(STDERR, f"{show_cursor}\nInterrupted. Run the same command again to resume.\n".encode())
    os._exit(INTERRUPTED)


resumable = stopping_at_once()
"""Decorates a command that can be run again to carry on."""
