"""Ctrl-C. A run survives a kill at any moment, so it need not wait for a long pass to end."""

import os
import signal
from collections.abc import Callable
from functools import wraps
from typing import Any

INTERRUPTED = 130
STDERR = 2


def resumable(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def interruptible(**arguments: Any) -> None:
        previous = signal.signal(signal.SIGINT, _stop_at_once)
        try:
            command(**arguments)
        finally:
            signal.signal(signal.SIGINT, previous)

    return interruptible


def _stop_at_once(*_: object) -> None:
    show_cursor = "\x1b[?25h" if os.isatty(STDERR) else ""
    os.write(STDERR, f"{show_cursor}\nInterrupted. Run the same command again to resume.\n".encode())
    os._exit(INTERRUPTED)
