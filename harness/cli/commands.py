"""The commands, and how failures become one message and an exit status."""

import os
import sys
from typing import Annotated

import typer

from harness import __version__
from harness.cli import analyse, chat, compare, data, leaderboard, listing, push, rate, running, scaffold, suite
from harness.cli.interrupts import resumable
from harness.core import console
from harness.core.errors import HarnessError, explain, explaining_a_full_disk

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        console.show(f"dialogue-harness {__version__}")
        raise typer.Exit


@app.callback()
def harness(
    show_version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Train, run and score dialogue methods. Try: harness run --method tosca --task sample"""


app.command("run", help="Train if the method needs it, generate, score, and print the result beside the floors.")(
    resumable(running.run_or_train)
)
app.command("train", help="Train only. `harness run` with the same flags then evaluates the checkpoint.")(
    resumable(running.run_or_train)
)
for command in (running.score, compare.compare, suite.suite, analyse.analyse, running.probe):
    app.command()(resumable(command))
app.command()(leaderboard.leaderboard)
app.command()(push.push)
app.command("list")(listing.list_plugins)
app.command()(chat.chat)
app.command()(scaffold.new)
app.add_typer(rate.app, name="rate")
app.add_typer(data.app, name="data")


def dispatch() -> None:
    # The hub's notices say nothing that our errors do not.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        with explaining_a_full_disk():
            app(prog_name="harness")
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG"):
            raise
        if isinstance(error, HarnessError):
            console.fail(str(error))
            sys.exit(error.exit_status)
        console.fail(f"{explain(error)}\nSet HARNESS_DEBUG=1 to see the traceback.")
        sys.exit(1)
