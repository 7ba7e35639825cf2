"""`harness leaderboard`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.reports import show_json
from harness.leaderboard.boards import build_boards
from harness.leaderboard.entries import find_runs
from harness.leaderboard.terminal import show_boards


def leaderboard(
    runs: Annotated[list[Path] | None, typer.Argument(help="Run folders, or folders of them (runs).")] = None,
    sort: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Order by this; else bleu2, return or rounds.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Rank finished runs beside the floors. Only runs on the same turns and protocol share a table."""
    entries, skipped = find_runs(runs or [Path("runs")])
    boards = build_boards(entries, sort)
    if as_json:
        show_json({"boards": [board.model_dump(mode="json") for board in boards], "skipped": skipped})
    else:
        show_boards(boards, skipped)
