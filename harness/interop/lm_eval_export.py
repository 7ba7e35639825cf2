"""Write the YAML file from which plain `lm_eval` runs Direct on one of our tasks. It holds no corpus text."""

import re
from dataclasses import replace
from pathlib import Path

from harness.core.errors import ConfigError
from harness.core.storage import FORMAT, write_text
from harness.core.yaml_text import dump_yaml
from harness.data.dataset import Dataset
from harness.runs.resolve.plan import Plan, make_plan
from harness.runs.resolve.request import Request

# Exported files name this class, so it never moves.
TASK_CLASS = "harness.interop.lm_eval_task.DirectTask"


def direct_plan(request: Request) -> Plan:
    """lm-eval supplies the model. The one named here is never loaded."""
    fixed = {"method": "direct", "profile": "standard", "models.judge.name": "none", "models.responder.name": "unused"}
    if request.dotted().get("decoding.format", "free") != "free":
        raise ConfigError("lm-eval cannot hold a model to a form, so an exported task has decoding.format=free.")
    return make_plan(Request.of(request.dotted() | fixed | {"decoding.format": "free"}))


def export_task(request: Request, data_dir: Path | None, folder: Path) -> tuple[str, Path]:
    """Return the task's name in lm-eval, and its file."""
    plan = direct_plan(request)
    if plan.task_options.simulate:
        raise ConfigError("lm-eval scores single turns, so a simulated task cannot be exported to it.")
    Dataset.load(plan.task, plan.task_options, data_dir).select(plan.selection.split, plan.selection.limit, None)
    name = "harness_" + re.sub(r"\W+", "_", plan.task.name)
    path = folder / f"{name}.yaml"
    if path.exists():
        raise ConfigError(f"{path} already exists. Choose another --out.")
    plugins = tuple(str(Path(each).expanduser().resolve()) for each in request.plugins)
    settings = replace(
        request, task=str(plan.task.path.resolve()) if plan.task.path else request.task, plugins=plugins
    ).dotted()
    ours = {"format": FORMAT, "settings": settings, "data_dir": data_dir and str(data_dir.resolve())}
    body = dump_yaml({"task": name, "metadata": {"version": FORMAT, "harness": ours}})
    try:
        write_text(path, f"class: !function {TASK_CLASS}\n{body}")
    except OSError as error:
        raise ConfigError(f"Cannot write to {folder}: {error.strerror}.") from error
    return name, path
