"""`harness rate`: blind sheets for people, and their results."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.interrupts import resumable
from harness.cli.reports import noted, saved_in, show_json
from harness.core import console
from harness.core.console import plain
from harness.engine.concurrency import run_blocking
from harness.judges.criteria import REPORTED
from harness.leaderboard.cells import mark, number, p_text, score_text
from harness.runs.resolve.request import Request
from harness.studies.rating.export import export
from harness.studies.rating.results import import_ratings
from harness.studies.rating.schema import KEY, SHEETS, Ratings
from harness.studies.rating.writing import Format

LEGEND = (
    "Brackets hold 95% intervals over dialogues, for these raters. A trimmed mean drops each reply's highest and "
    "lowest rating, and needs three. The composite is the mean of acceptance, effectiveness, sensitivity and alignment."
)

app = typer.Typer(help="Write blind rating sheets for people, and read their results.", no_args_is_help=True)


@app.command("export")
def export_sheets(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Runs on the same turns, and reference.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the sheets and the key.")] = Path(
        "ratings"
    ),
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.XLSX,
    limit: Annotated[str, typer.Option(metavar="N|all", help="How many turns of each system.")] = "100",
    raters: Annotated[int, typer.Option(min=1, max=100, help="How many sheets, each in its own order.")] = 3,
    seed: Annotated[int, typer.Option(help="Chooses the turns and the orders.")] = 0,
    strategies: Annotated[
        bool | None,
        typer.Option(
            "--strategies/--no-strategies",
            metavar="",
            help="Show each reply's strategy, which alignment needs. By default, unless that gives a system away.",
        ),
    ] = None,
) -> None:
    """Write a shuffled sheet for each rater, with the criteria, and a separate key."""
    key = export(runs, out, format, Request(options={"limit": limit}).selection().limit, raters, seed, strategies)
    console.show(
        f"Wrote {raters} sheets of {len(key.items):,} replies to {out / SHEETS}. Give each rater one.",
        f"Keep {out / KEY} from them: it says whose each reply is.",
        f"Put the filled sheets back, and run: harness rate import {shlex.quote(str(out))}",
        *noted(key.notes),
    )


@app.command("import")
@resumable
@flags.requesting(
    "plugin",
    "config",
    "set",
    judge=Annotated[flags.Text, typer.Option(metavar="MODEL", help="Have this chat model rate them too.")],
)
def import_sheets(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Filled sheets, or folders of them.")],
    request: Request,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help=f"By default the {KEY} above the sheets.")] = None,
    no_cache: flags.NoCache = False,
    as_json: flags.Json = False,
) -> None:
    """Give the means, the raters' agreement, and their correlation with a model's ratings."""
    ratings = run_blocking(import_ratings(paths, key, request, not no_cache))
    if as_json:
        show_json(ratings)
        return
    counts = ", ".join(f"{name} {count:,}" for name, count in ratings.raters.items())
    console.show(
        plain(f"People's ratings of {ratings.items:,} replies, from 1 to 5", "bold"), f"Rated by: {counts}", ""
    )
    _show_means(ratings)
    _show_agreement(ratings)
    console.show(LEGEND, *noted(ratings.notes), saved_in(ratings.file))


def _show_means(ratings: Ratings) -> None:
    for system, means in ratings.systems.items():
        table = console.table(system, "mean", "deviation", "trimmed", "replies", "unrated", "ratings")
        for name, each in means.items():
            trimmed = number(each.trimmed) + (f" (of {each.trimmed_n})" if 0 < each.trimmed_n < each.n else "")
            table.add_row(
                name, score_text(each), number(each.std), trimmed, *map(str, (each.n, each.unscored, each.ratings))
            )
        console.show(table, "")


def _show_agreement(ratings: Ratings) -> None:
    table = console.table(
        "agreement", "Cohen's kappa", "weighted", "pairs of raters", "pairs left out", "fewest replies shared"
    )
    for name, each in ratings.agreement.items():
        table.add_row(
            name,
            number(each.kappa),
            number(each.weighted_kappa),
            *map(str, (each.pairs, each.left_out, each.fewest_shared)),
        )
    console.show(table, "")
    for judge, correlations in ratings.models.items():
        table = console.table(f"against the model {judge}", "Spearman's rho", "p", "replies", "not rated by it")
        for name in REPORTED:
            found = correlations[name]
            table.add_row(
                name, number(found.rho) + mark(found.flags), p_text(found.p), str(found.n), str(found.unscored)
            )
        console.show(table, "")
