"""The entry point: the commands, and how failures become one message and an exit status."""

import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any

import typer

from harness import console
from harness.cli import analyse, chat, compare, data, leaderboard, listing, rate, running, scaffold, suite
from harness.errors import HarnessError, explain

INTERRUPTED = 130
STDERR = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _stop_at_once(*_: object) -> None:
    """A run survives a kill at any moment, so Ctrl-C need not wait for a long pass to end."""
    show_cursor = "\x1b[?25h" if os.isatty(STDERR) else ""
    os.write(STDERR, f"{show_cursor}\nInterrupted. Run the same command again to resume.\n".encode())
    os._exit(INTERRUPTED)


def _resumable(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def interruptible(**arguments: Any) -> None:
        previous = signal.signal(signal.SIGINT, _stop_at_once)
        try:
            command(**arguments)
        finally:
            signal.signal(signal.SIGINT, previous)

    return interruptible


def _print_version(asked: bool) -> None:
    if asked:
        console.show(f"dialogue-harness {version('dialogue-harness')}")
        raise typer.Exit


@app.callback()
def harness(
    show_version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Train, run and score dialogue methods. Try: harness run --method tosca --task sample"""


app.command("run", help="Train if the method needs it, generate, score, and print the result beside the floors.")(
    _resumable(running.run_or_train)
)
app.command("train", help="Train only. `harness run` with the same flags then evaluates the checkpoint.")(
    _resumable(running.run_or_train)
)
app.command()(running.score)
app.command()(_resumable(compare.compare))
app.command()(_resumable(suite.suite))
app.command()(analyse.analyse)
app.command()(running.probe)
app.command()(leaderboard.leaderboard)
app.command("list")(listing.list_plugins)
app.command()(chat.chat)
app.command()(scaffold.new)
app.add_typer(rate.app, name="rate")
app.add_typer(data.app, name="data")


def main() -> None:
    # The hub's notices say nothing that our errors do not.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app(prog_name="harness")
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG"):
            raise
        if isinstance(error, HarnessError):
            console.fail(str(error))
            sys.exit(error.exit_status)
        console.fail(f"{explain(error)}\nSet HARNESS_DEBUG=1 to see the traceback.")
        sys.exit(1)
