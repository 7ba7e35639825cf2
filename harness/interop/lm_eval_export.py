"""Write the YAML file from which plain `lm_eval` runs Direct on one of our tasks. It holds no corpus text."""

import re
from pathlib import Path

from harness.core.errors import ConfigError
from harness.core.storage import FORMAT, write_text
from harness.core.yaml_text import dump_yaml
from harness.data.dataset import Dataset
from harness.runs.resolve.plan import Plan, make_plan
from harness.runs.resolve.request import Values

# Exported files name this class, so it never moves.
TASK_CLASS = "harness.interop.lm_eval_task.DirectTask"


def direct_plan(values: Values) -> Plan:
    """lm-eval supplies the model. The one named here is never loaded."""
    return make_plan(
        values
        | {"method": "direct", "profile": "standard", "models.judge.name": "none", "models.responder.name": "unused"}
    )


def export_task(values: Values, data_dir: Path | None, folder: Path) -> tuple[str, Path]:
    """Return the task's name in lm-eval, and its file."""
    plan = direct_plan(values)
    if plan.task_options.simulate:
        raise ConfigError("lm-eval scores single turns, so a simulated task cannot be exported to it.")
    Dataset.load(plan.task, plan.task_options, data_dir).select(plan.work.split, plan.work.limit, None)
    name = "harness_" + re.sub(r"\W+", "_", plan.task.name)
    path = folder / f"{name}.yaml"
    if path.exists():
        raise ConfigError(f"{path} already exists. Choose another --out.")
    places = {"task": str(plan.task.path.resolve())} if plan.task.path else {}
    places_of_plugins = {"plugins": [str(Path(each).expanduser().resolve()) for each in values.get("plugins") or ()]}
    settings = {key: value for key, value in (values | places | places_of_plugins).items() if value != []}
    ours = {"format": FORMAT, "settings": settings, "data_dir": data_dir and str(data_dir.resolve())}
    body = dump_yaml({"task": name, "metadata": {"version": FORMAT, "harness": ours}})
    try:
        write_text(path, f"class: !function {TASK_CLASS}\n{body}")
    except OSError as error:
        raise ConfigError(f"Cannot write to {folder}: {error.strerror}.") from error
    return name, path
