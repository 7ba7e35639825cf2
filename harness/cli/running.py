"""The commands that call models: run, train, score and probe."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.reports import (
    show_assessor_probe,
    show_estimate,
    show_json,
    show_probe,
    show_ratings,
    show_result,
    show_training_needs,
)
from harness.core import console
from harness.core.errors import ConfigError
from harness.core.launch import is_main_process
from harness.core.options import assignments
from harness.core.records import ASSESSOR
from harness.data.outputs.columns import chosen_columns
from harness.data.outputs.pairs import OutputFiles
from harness.engine.concurrency import run_blocking
from harness.runs.rescoring import score_path, score_targets
from harness.runs.resolve.lookup import load_plugins
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import Request
from harness.runs.runner import Places, Run


@flags.requesting(*flags.OF_A_REQUEST)
def run_or_train(
    command: typer.Context,
    request: Request,
    dry_run: flags.DryRun = False,
    data_dir: flags.DataDir = None,
    no_cache: flags.NoCache = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """`run` and `train` take the same flags, so that a later `run` finds the checkpoint that `train` left."""
    train_only = command.info_name == "train"
    plan = make_plan(request)
    if train_only and not plan.trainer:
        reason = "--checkpoint skips training" if plan.checkpoint else f"'{plan.method.name}' is not a trained method"
        raise ConfigError(f"There is nothing to train: {reason}. Use `harness run`.")
    run = Run(plan, Places(data_dir, out, not no_cache))
    expected = run_blocking(run.estimate()) if dry_run and not train_only else {}
    needs = run.estimate_training() if dry_run else None
    trained = run_blocking(run.train()) if train_only and not dry_run else None
    result = None if train_only or dry_run else run_blocking(run.finish())
    if not is_main_process():
        return
    if as_json and dry_run:
        show_json(run.config.model_dump(mode="json") | {"estimate": expected, "training": needs})
    elif as_json:
        show_json(result or {"checkpoint": trained and trained.folder})
    elif dry_run:
        if expected:
            uncounted = ["Training's calls are not in this table."] if plan.trainer else []
            show_estimate(expected, "A judge also scores the floors.", *uncounted)
        if needs:
            show_training_needs(needs)
    elif result:
        show_result(run.config, result)
    elif trained:
        evaluate = (
            "Evaluate it with `harness run` and the same flags. "
            f"For another task, add --checkpoint {shlex.quote(str(run.folder.path))} and leave out --out."
        )
        console.show(*trained.manifest.notes, f"The checkpoint is in {trained.folder}", evaluate)


@flags.requesting("task", "split", "scorer", "plugin", "name", "judge", "role", "config", "set")
def score(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="RUN_OR_FILE", help="A run, a folder of runs, or a file of outputs: JSON, a table, or one a line."
        ),
    ],
    request: Request,
    references: flags.References = None,
    strategies: flags.Strategies = None,
    columns: flags.Columns = None,
    encoding: Annotated[str, typer.Option(help="The files' text encoding.", rich_help_panel="Files")] = "utf-8",
    data_dir: flags.DataDir = None,
    no_cache: flags.NoCache = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """Add scores to a run, or score a file of outputs made elsewhere. Satisfaction needs --judge."""
    places, results = Places(data_dir, out, not no_cache), {}
    chosen = chosen_columns(assignments(columns or [], "--column"))
    targets = score_targets(path)
    load_plugins(request)
    for target in targets:
        files = OutputFiles(target, references or (), strategies, chosen, encoding)
        described, result = run_blocking(score_path(files, request, places))
        results[str(target)] = result
        if not as_json:
            show_result(described, result)
    if as_json:
        show_json(results.get(str(path)) or {"runs": results})


@flags.requesting("judge", "assessor", "task", "split", "limit", "seed", "plugin", "config", "set")
def probe(
    request: Request,
    ratings: flags.Ratings = None,
    data_dir: flags.DataDir = None,
    no_cache: flags.NoCache = False,
    as_json: flags.Json = False,
) -> None:
    """Test a judge against bad replies or people's ratings, or an assessor against real outcomes."""
    from harness.studies import assessor_probe, probe

    places = Places(data_dir, use_cache=not no_cache)
    if request.names(ASSESSOR):
        if ratings:
            raise ConfigError("--ratings tests a judge. Leave it out to probe an assessor.")
        found = run_blocking(assessor_probe.probe_assessor(request, places))
        (show_json if as_json else show_assessor_probe)(found)
        return
    on_turns, on_ratings = run_blocking(probe.probe(request, places, ratings))
    if as_json:
        show_json((asdict(on_turns) if on_turns else {}) | ({"ratings": asdict(on_ratings)} if on_ratings else {}))
        return
    if on_turns:
        show_probe(on_turns)
    if on_ratings:
        show_ratings(on_ratings)
