"""The commands that call models: run, train, score and probe."""

import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.reports import show_estimate, show_json, show_probe, show_result, show_training_needs
from harness.core import console
from harness.core.errors import ConfigError
from harness.core.launch import is_main_process
from harness.core.options import assignments
from harness.data.outputs.columns import chosen_columns
from harness.data.outputs.pairs import OutputFiles
from harness.engine.concurrency import run_blocking
from harness.runs.rescoring import score_path, score_targets
from harness.runs.resolve.plan import make_plan
from harness.runs.runner import Places, Run


def run_or_train(
    command: typer.Context,
    method: flags.Method = None,
    task: flags.Task = None,
    profile: flags.Profile = None,
    split: flags.Split = None,
    limit: flags.Limit = None,
    seed: flags.Seed = None,
    scorers: flags.Scorers = None,
    plugins: flags.Plugins = None,
    name: flags.Name = None,
    dry_run: flags.DryRun = False,
    model: flags.Model = None,
    planner: flags.Planner = None,
    reward: flags.Reward = None,
    judge: flags.Judge = None,
    simulator: flags.Simulator = None,
    roles: flags.Roles = None,
    checkpoint: flags.Checkpoint = None,
    config: flags.Config = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    no_cache: flags.NoCache = False,
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """`run` and `train` take the same flags, so that a later `run` finds the checkpoint that `train` left."""
    given = (
        {"method": method, "task": task, "profile": profile, "split": split, "limit": limit, "seed": seed}
        | {"scorers": scorers, "plugins": plugins, "name": name, "checkpoint": checkpoint}
        | {"model": model, "planner": planner, "reward": reward, "judge": judge, "simulator": simulator}
        | {"roles": assignments(roles or [], "--role")}
    )
    train_only = command.info_name == "train"
    with redirect_stdout(sys.stderr):  # whatever a plugin prints must not mix with the results
        plan = make_plan(flags.requested(config, settings, given))
        if train_only and not plan.trainer:
            reason = (
                "--checkpoint skips training" if plan.checkpoint else f"'{plan.method.name}' is not a trained method"
            )
            raise ConfigError(f"There is nothing to train: {reason}. Use `harness run`.")
        run = Run(plan, Places(data_dir, out, not no_cache))
        expected = run_blocking(run.estimate()) if dry_run and not train_only else {}
        needs = run.estimate_training() if dry_run else None
        trained = run_blocking(run.train()) if train_only and not dry_run else None
        result = None if train_only or dry_run else run_blocking(run.finish())
    if not is_main_process():
        return
    if as_json and dry_run:
        estimate = {role: asdict(work) for role, work in expected.items()}
        show_json(run.config.model_dump(mode="json") | {"estimate": estimate, "training": needs and asdict(needs)})
    elif as_json:
        shown = result.model_dump(mode="json") if result else {"checkpoint": str(trained and trained.folder)}
        show_json(shown)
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


def score(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="RUN_OR_FILE", help="A run, a folder of runs, or a file of outputs: JSON, a table, or one a line."
        ),
    ],
    task: flags.Task = None,
    split: flags.Split = None,
    scorers: flags.Scorers = None,
    plugins: flags.Plugins = None,
    name: flags.Name = None,
    judge: flags.Judge = None,
    roles: flags.Roles = None,
    config: flags.Config = None,
    settings: flags.Set = None,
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
    given = {
        "task": task,
        "split": split,
        "scorers": scorers,
        "plugins": plugins,
        "name": name,
        "judge": judge,
    }
    request = flags.requested(config, settings, {**given, "roles": assignments(roles or [], "--role")})
    places, results = Places(data_dir, out, not no_cache), {}
    chosen = chosen_columns(assignments(columns or [], "--column"))
    for target in score_targets(path):
        files = OutputFiles(target, references or (), strategies, chosen, encoding)
        with redirect_stdout(sys.stderr):
            described, result = run_blocking(score_path(files, request, places))
        results[str(target)] = result.model_dump(mode="json")
        if not as_json:
            show_result(described, result)
    if as_json:
        show_json(results.get(str(path)) or {"runs": results})


def probe(
    judge: flags.Judge = None,
    task: flags.Task = None,
    split: flags.Split = None,
    limit: flags.Limit = None,
    seed: flags.Seed = None,
    plugins: flags.Plugins = None,
    config: flags.Config = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    no_cache: flags.NoCache = False,
    as_json: flags.Json = False,
) -> None:
    """Measure how well a judge separates real replies from bad ones, on 300 validation turns by default."""
    from harness.studies import probe

    given = {"judge": judge, "task": task, "split": split, "limit": limit, "seed": seed, "plugins": plugins}
    request = flags.requested(config, settings, given)
    with redirect_stdout(sys.stderr):
        found = run_blocking(probe.probe(request, Places(data_dir, use_cache=not no_cache)))
    if as_json:
        show_json(asdict(found))
    else:
        show_probe(found)
