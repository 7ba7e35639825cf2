"""`harness suite`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.compare import show_comparison
from harness.cli.reports import PRICES_NOTE, show_json
from harness.core import console
from harness.core.console import plain
from harness.core.errors import HarnessError
from harness.core.launch import is_main_process
from harness.leaderboard.boards import build_boards
from harness.leaderboard.crossings import crossings
from harness.leaderboard.entries import find_runs
from harness.leaderboard.terminal import show_boards
from harness.runs.resolve.request import Request
from harness.runs.runner import Places
from harness.studies.suites.forecast import Forecast, forecast
from harness.studies.suites.jobs import make_jobs, read_suite
from harness.studies.suites.matches import make_matches
from harness.studies.suites.runner import Outcome, run_suite


@flags.requesting("model", "limit", "seed", "plugin", "set")
def suite(
    file: Annotated[Path, typer.Argument(metavar="FILE.yaml", help="Its defaults, runs and comparisons.")],
    request: Request,
    dry_run: Annotated[bool, flags.switch("--dry-run", "Check every run, total the calls, and stop.")] = False,
    train_only: Annotated[
        bool, flags.switch("--train-only", "Only train, which torchrun or accelerate launch can share.")
    ] = False,
    data_dir: flags.DataDir = None,
    no_cache: flags.NoCache = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where its run folders go (runs/FILE).")] = None,
    as_json: flags.Json = False,
) -> None:
    """Do many runs and comparisons, then show their leaderboard. Flags win over the file. Run it again to resume."""
    places = Places(data_dir, use_cache=not no_cache, runs=out or Path("runs") / file.stem)
    read = read_suite(file)
    jobs = make_jobs(read, request)
    matches = make_matches(read, jobs, request)
    for line in filter(None, (read.about, read.hardware and f"It needs: {read.hardware}")):
        console.say(line.strip())
    found = forecast(jobs, matches, data_dir) if dry_run else run_suite(jobs, matches, places, train_only)
    if isinstance(found, Forecast):
        _show_forecast(found, len(jobs), as_json)
    elif is_main_process():
        _show_outcome(found, places.runs, train_only, as_json)


def _show_forecast(found: Forecast, runs: int, as_json: bool) -> None:
    totals, costs = found.totals(), found.costs()
    for label, why in found.unavailable.items():
        console.warn(f"The runs that use {label} would fail here. {why}")
    if as_json:
        show_json(asdict(found) | {"calls": totals, "costs": costs})
        return
    each, together = console.table("", "examples", "calls"), console.table("model", "calls", "cost")
    for work in found.work:
        each.add_row(plain(work.title), f"{work.examples:,}", f"{sum(work.calls.values()):,}")
    for label, calls in totals.items():
        unpriced = sum(work.unpriced.get(label, 0) for work in found.work)
        cost = "{:,.2f} to {:,.2f}".format(*costs[label]) if label in costs else "–"
        together.add_row(
            plain(label), f"{calls:,}", cost + f", and {unpriced:,} calls" * bool(label in costs and unpriced)
        )
    together.add_row("all", f"{sum(totals.values()):,}")
    console.show(
        each,
        "",
        together,
        f"Runs: {runs}. Comparisons: {len(found.work) - runs}. The calls cover training, generating and scoring, "
        "floors included, with an empty cache and no retries.",
        PRICES_NOTE,
    )


def _show_outcome(found: Outcome, runs: Path, train_only: bool, as_json: bool) -> None:
    folders = list(found.folders.values())
    entries, skipped = find_runs(folders) if folders and not train_only else ([], {})
    boards = build_boards(entries, None)
    if as_json:
        failed = [{"work": title, "reason": why} for title, why in found.failures]
        done = {"runs": folders, "comparisons": found.comparisons, "failed": failed}
        show_json(done | {"boards": boards, "crossings": crossings(boards), "skipped": skipped})
    elif boards:
        for comparison in (each for each in found.comparisons if not each.judge):  # a board lists the others
            show_comparison(comparison)
        show_boards(boards, skipped)
        console.show(f"To browse them: harness leaderboard {runs} --serve")
    elif train_only:
        console.show(f"{len(folders)} checkpoints are in {runs}. To evaluate them, leave out --train-only.")
    if found.failures:
        listed = "".join(f"\n- {title}: {why}" for title, why in found.failures)
        raise HarnessError(
            f"{len(found.failures)} failed. Once their causes are mended, the same command retries only those.{listed}"
        )
