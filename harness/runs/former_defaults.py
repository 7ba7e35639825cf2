"""Let a command carry on its own run, though the run began when a default was different."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import console
from harness.config.options import differences
from harness.planning.plan import Plan
from harness.results.folder import RunFolder
from harness.results.schema import RunConfig
from harness.runs.recording import default_folder

FORMER_PLANNER_RATE = 1e-4
MARK = "former_defaults"


def begun_under_former_defaults(
    plan: Plan, config: RunConfig, out: Path | None, runs: Path
) -> tuple[Plan, RunConfig] | None:
    """The plan and its description with those defaults, if that is the run which the folder holds."""
    dqn: Any = getattr(plan.train_options, "dqn", None)
    if not hasattr(dqn, "learning_rate") or "learning_rate" in dqn.model_fields_set:
        return None
    rates = dqn.model_copy(update={"learning_rate": FORMER_PLANNER_RATE})
    former = replace(plan, train_options=plan.train_options.model_copy(update={"dqn": rates}))
    settings = config.settings.model_copy(update={"train": (config.settings.train or {}) | former.describe_training()})
    folder = RunFolder(out or default_folder(settings, runs))
    stored = folder.config() if folder.config_file.exists() else None
    if not (stored and _is_from_then(stored)):
        return None
    if differences(stored.settings.model_dump(mode="json"), settings.model_dump(mode="json")):
        return None
    console.say(f"{folder.path} keeps its train.dqn.learning_rate, {FORMER_PLANNER_RATE}, which is a former default.")
    return former, config.model_copy(update={"settings": settings, "execution": config.execution | {MARK: True}})


def _is_from_then(stored: RunConfig) -> bool:
    """Later runs record their processes, and have that rate only because it was asked for."""
    return "processes" not in stored.execution or MARK in stored.execution
