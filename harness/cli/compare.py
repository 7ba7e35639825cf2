"""`harness compare`, and its tables."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.reports import noted, saved_in, show_estimate, show_json
from harness.core import console
from harness.core.console import plain
from harness.engine.concurrency import run_blocking
from harness.leaderboard.cells import detailed, number, p_text, score_text, unscored_text
from harness.metrics.paired import LEVEL
from harness.runs.resolve.request import Request
from harness.studies.comparing.comparison import Comparing
from harness.studies.comparing.schema import Comparison, System

PAIRED_LEGEND = (
    "Brackets hold 95% intervals. Holm's p allows for testing every metric here, and the last column is filled "
    f"where it is below {LEVEL}. A score that takes no rank has neither."
)
SHARES = {
    "win": "A wins",
    "tie": "tie",
    "lose": "A loses",
    "margin": "wins − losses",
    "flip_rate": "the verdict changed with the order",
    "first_chosen": "a verdict favoured the reply shown first",
    "longer_wins": "the longer reply won",
}


@flags.requesting(
    "limit",
    "scorer",
    "plugin",
    "config",
    "set",
    judge=Annotated[flags.Text, typer.Option(metavar="MODEL", help="Have this model judge each pair.")],
    criterion=Annotated[
        flags.Text, typer.Option(metavar="quality|strategy", help="What the judge weighs first (quality).")
    ],
)
def compare(
    a: Annotated[Path, typer.Argument(help="A run, or a folder of one configuration's seeds.")],
    b: Annotated[str, typer.Argument(help="The same, or reference, or a floor such as constant.")],
    request: Request,
    seeds: Annotated[bool, flags.switch("--seeds", "Add each run's other seeds from beside it.")] = False,
    dry_run: flags.DryRun = False,
    no_cache: flags.NoCache = False,
    as_json: flags.Json = False,
) -> None:
    """Give each metric's paired difference A − B or, with --judge, A's wins, ties and losses."""
    comparing = Comparing(a, b, request, seeds, not no_cache)
    expected = run_blocking(comparing.estimate()) if dry_run else {}
    found = None if dry_run else run_blocking(comparing.finish())
    if as_json:
        show_json(found or {"estimate": expected})
    elif found is None:
        show_estimate(expected, "Each unreadable answer adds a call.")
    else:
        show_comparison(found)


def show_comparison(found: Comparison) -> None:
    console.show(plain(f"\nA: {_described(found.a)}\nB: {_described(found.b)}", "bold"))
    (_show_judged if found.judge else _show_paired)(found)
    console.show(*noted(found.notes), saved_in(found.file))


def _described(system: System) -> str:
    return detailed(system.name, system.model, len(system.runs) > 1 and f"{len(system.runs)} seeds", *system.flags)


def _show_paired(found: Comparison) -> None:
    table = console.table("metric", "A", "B", "A − B", "p", "Holm's p", "better")
    for name, metric in found.metrics.items():
        if metric.a is None and metric.b is None and not metric.unscored:
            continue
        better = ""
        if metric.value and metric.p_adjusted is not None and metric.p_adjusted < LEVEL:
            better = "differ" if metric.better == "neither" else "AB"[(metric.value > 0) != (metric.better == "higher")]
        tests = p_text(metric.p), p_text(metric.p_adjusted)
        table.add_row(plain(name), number(metric.a), number(metric.b), score_text(metric), *tests, better)
    console.show(
        f"{found.examples:,} examples from {found.dialogues:,} dialogues",
        table,
        PAIRED_LEGEND,
        *(f"{name}: {unscored_text(each)} on a side." for name, each in found.metrics.items() if each.unscored),
        *(f"{name} is not compared: {why}." for name, why in found.left_out.items()),
    )


def _show_judged(found: Comparison) -> None:
    metrics = found.metrics
    table = console.table("", "%", "pairs")
    for name, meaning in SHARES.items():
        if name in metrics:
            table.add_row(meaning, score_text(metrics[name]), f"{metrics[name].n:,}")
    unscored, length = metrics["win"].unscored, metrics["length"]
    console.show(
        f"{found.examples:,} pairs from {found.dialogues:,} dialogues; {found.judge}",
        table,
        f"Brackets hold 95% intervals over dialogues. Wins against losses: p {p_text(metrics['margin'].p)}.",
        f"Pairs without both verdicts, which are in no share: {unscored} ({unscored / found.examples:.0%}).",
        f"Flagged verdicts: {', '.join(f'{flag} {count}' for flag, count in found.flags.items()) or 'none'}.",
        f"Mean length: A {number(length.a)}, B {number(length.b)}.",
    )
