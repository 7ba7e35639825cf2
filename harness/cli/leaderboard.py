"""`harness leaderboard`."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.reports import show_json
from harness.core import console
from harness.core.errors import ConfigError, unknown
from harness.leaderboard.boards import build_boards
from harness.leaderboard.cells import full_name
from harness.leaderboard.crossings import crossings
from harness.leaderboard.entries import find_runs
from harness.leaderboard.entry import Entry
from harness.leaderboard.export import export
from harness.leaderboard.figures import FigureFormat, write_figures
from harness.leaderboard.formats import Format, write_table
from harness.leaderboard.paper import paper_table
from harness.leaderboard.plain import write_plain_tables
from harness.leaderboard.privacy import public_text
from harness.leaderboard.site.build import build_site, is_quoted
from harness.leaderboard.site.server import serve_site
from harness.leaderboard.terminal import show_boards

SITE, PAPER = "The site", "For a paper"


def leaderboard(
    runs: Annotated[list[Path] | None, typer.Argument(help="Run folders, or folders of them (runs).")] = None,
    sort: Annotated[str | None, typer.Option(metavar="METRIC", help="Order by this; else by mean win rate.")] = None,
    tasks: Annotated[
        list[str] | None, typer.Option("--task", metavar="NAME", help="Only these tasks, in this order.")
    ] = None,
    html: Annotated[Path | None, flags.in_panel(SITE, "Write a static site here.", metavar="DIR")] = None,
    serve: Annotated[bool, flags.switch("--serve", "Open the site on this machine, until Ctrl-C.", SITE)] = False,
    port: Annotated[int | None, flags.in_panel(SITE, "The port to serve on; else a free one.", metavar="N")] = None,
    samples: Annotated[
        bool, flags.switch("--samples", "Write dialogues, prompts and replies, which quote the corpus.", SITE)
    ] = False,
    no_samples: Annotated[
        bool, flags.switch("--no-samples", "Leave out all dialogues, prompts and replies.", SITE)
    ] = False,
    export_to: Annotated[
        Path | None, flags.in_panel(SITE, "Copy the runs here without any text.", "--export", metavar="DIR")
    ] = None,
    format: Annotated[Format | None, flags.in_panel(PAPER, "Print one table, with the tasks side by side.")] = None,
    metrics: Annotated[
        list[str] | None, flags.in_panel(PAPER, "The table's columns.", "--metric", metavar="NAME")
    ] = None,
    baseline: Annotated[str | None, flags.in_panel(PAPER, "Mark what differs from this row.", metavar="NAME")] = None,
    plain: Annotated[bool, flags.switch("--plain", "Only the values: no intervals and no marks.", PAPER)] = False,
    figures: Annotated[Path | None, flags.in_panel(PAPER, "Write figures here.", metavar="DIR")] = None,
    figure_format: Annotated[FigureFormat | None, flags.in_panel(PAPER, "By default svg.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Rank finished runs beside the floors. Only runs on the same turns and protocol share a table."""
    mistakes = {
        "--no-samples needs --html or --serve.": no_samples and not (html or serve),
        "--samples needs --html or --serve.": samples and not (html or serve),
        "Choose one of --samples and --no-samples.": samples and no_samples,
        "--port needs --serve.": port is not None and not serve,
        "--port is from 0 to 65535.": not 0 <= (port or 0) < 2**16,
        "--figure-format needs --figures.": figure_format and not figures,
        "--plain has no marks, so --baseline would have no effect.": plain and baseline,
        "--plain is for md, csv or latex.": plain and (as_json or format == Format.JSON),
        "--json and --format both write to standard output. Choose one.": as_json and format not in (None, Format.JSON),
    }
    for message in (message for message, is_made in mistakes.items() if is_made):
        raise ConfigError(message)
    if (baseline or metrics or plain) and not format:
        format = Format.JSON if as_json else Format.MD
    sources = runs or [Path("runs")]
    entries, skipped = find_runs(sources)
    entries = _of_tasks(entries, tasks) if tasks else entries
    if html or export_to or figures or format:
        entries = [entry.published() for entry in entries]
    # A site that is only served stays on this machine, and is gone afterwards.
    with_samples = False if no_samples else True if samples or not html else None
    order = [task.lower() for task in tasks or ()]
    boards = sorted(
        build_boards(entries, sort and full_name(sort)),
        key=lambda board: order.index(board.task.lower()) if order else 0,
    )
    table = paper_table(boards, list(map(full_name, metrics or ())), baseline) if format else None

    if export_to:
        skipped |= export(entries, export_to)
        console.say(f"{len(entries)} runs are in {export_to}, without text.")
    if figures:
        skipped |= write_figures(boards, entries, figures, figure_format or FigureFormat.SVG)
        console.say(f"The figures are in {figures}.")
    with ExitStack() as stack:
        site = html or (Path(stack.enter_context(TemporaryDirectory())) if serve else None)
        if site:
            skipped |= build_site(boards, entries, skipped, site, with_samples, sources)
        if html:
            if not no_samples and any(
                each.folder.samples_file.exists() and not is_quoted(each, with_samples) for each in entries
            ):
                console.say("The dialogues are left out, so the site can be published. --samples adds them.")
            console.say(f"Open {(html / 'index.html').resolve().as_uri()}")
        if table and format:
            left_out = {public_text(place): public_text(why) for place, why in skipped.items()}
            table = table.model_copy(update={"skipped": left_out})
            console.write(write_plain_tables(table, boards, format) if plain else write_table(table, format))
        elif as_json:
            show_json({"boards": boards, "crossings": crossings(boards), "skipped": skipped})
        elif not (site or figures or export_to):
            show_boards(boards, skipped)
            return
        for place, why in skipped.items() if not as_json else ():
            console.warn(f"Skipped {place}: {why}")
        if site and serve:
            serve_site(site, port or 0)


def _of_tasks(entries: list[Entry], tasks: list[str]) -> list[Entry]:
    known = [entry.config.settings.task.name.lower() for entry in entries]
    for task in tasks:
        if task.lower() not in known:
            raise unknown("task among these runs:", task, set(known))
    return [entry for entry, task in zip(entries, known, strict=True) if task in map(str.lower, tasks)]
