"""Read a suite's file, multiply its entries out into runs, and check each without touching a model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.core import console
from harness.core.errors import ConfigError, HarnessError, unknown
from harness.core.storage import reason
from harness.runs.method import MethodSpec
from harness.runs.resolve.checkpoint import Checkpoint, is_peft_adapter
from harness.runs.resolve.lookup import find_method, load_plugins
from harness.runs.resolve.plan import Plan, make_plan
from harness.runs.resolve.request import LISTS, Dotted, Request, merged, read_config
from harness.runs.trainer import TRAINERS
from harness.studies.suites.defaults import OF_PLUGINS, applicable, list_options

MAX_RUNS = 5000
LINKS = {"checkpoint_from": "checkpoint", "start_from": "train.start"}
"""How an entry names another's checkpoint, and the setting that then receives the folder."""
IN_OTHER_COLUMNS = ("method", "task", "seed", "models.responder.name")
OF_TRAINING = ("method", "train.", "models.")


class Suite(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    about: str = ""
    hardware: str = ""
    defaults: dict[str, Any] = {}
    runs: list[dict[str, Any]]
    compare: list[dict[str, Any]] = []


def read_suite(path: Path) -> Suite:
    sections = {str(key).strip().lower(): value for key, value in read_config(path).items() if value is not None}
    for key in sections.keys() - Suite.model_fields.keys():
        raise unknown(f"section of {path}:", key, Suite.model_fields)
    if not sections.get("runs"):
        raise ConfigError(
            f"{path} lists no runs. Add `runs:`, then lines such as `- {{method: direct, task: esconv}}`."
        )
    try:
        return Suite.model_validate(sections)
    except ValidationError as error:
        raise ConfigError(f"{path} is not a suite: {reason(error)}.") from error


@dataclass(frozen=True, eq=False)
class Job:
    names: tuple[str, ...]
    """What other entries may call it."""
    values: Dotted
    plan: Plan
    """As far as it can be known before the runs that it needs have finished."""
    needs: Mapping[str, "Job"]
    cast: Sequence[str] = ()
    """The environment's models and personas that its entry varies. They name its board, and so not its row."""

    @property
    def traits(self) -> dict[str, Any]:
        """What tells apart the runs of one name, most telling first."""
        plan, responder = self.plan, self.plan.backends.get("responder")
        known = {"task": plan.task.name, "model": responder and responder.label, "seed": plan.selection.seed}
        return known | {key: value for key, value in self.values.items() if key not in (*known, "name")}

    def has(self, key: str, value: Any) -> bool:
        """Whether a trait, or the setting as it was written, has this value."""
        written = self.values.get("models.responder.name" if key == "model" else key)
        return str(value).lower() in (str(self.traits.get(key)).lower(), str(written).lower())

    @property
    def title(self) -> str:
        task, model, seed = list(self.traits.values())[:3]
        return f"{self.plan.name} on {task} ({', '.join(filter(None, [model, *self.cast, f'seed {seed}']))})"


def make_jobs(suite: Suite, flags: Request) -> list[Job]:
    """In the file's order, except that runs with one responder stay together. `flags` win over the file."""
    with located("defaults"):
        defaults, overrides = merged(suite.defaults), flags.dotted()
    jobs: list[Job] = []
    for number, entry in enumerate(suite.runs, 1):
        with located(f"runs, entry {number}"):
            for job in _entry_jobs(entry, defaults, overrides, list(jobs)):
                if not any((job.values, job.needs) == (other.values, other.needs) for other in jobs):
                    jobs.append(job)
    for key in {*defaults, *overrides} - {key for job in jobs for key in job.values}:
        if key.startswith(OF_PLUGINS):
            raise ConfigError(f"No run of this suite has the option '{key}'. `harness list NAME` shows a plugin's.")
    models = list(dict.fromkeys(job.traits["model"] for job in jobs))

    def turn(job: Job) -> int:
        return max([models.index(job.traits["model"]), *map(turn, job.needs.values())])

    return sorted(jobs, key=turn)


def named(name: str, jobs: Sequence[Job]) -> list[Job]:
    """The runs with this label, or else those whose entry or method has the name."""
    found = [job for job in jobs if name.lower() in job.names]
    if found:
        return [job for job in found if job.plan.name.lower() == name.lower()] or found
    raise unknown("earlier run", name, {job.names[0] for job in jobs})


def closest(name: str, jobs: Sequence[Job], traits: Mapping[str, Any]) -> Job:
    """Of the runs with a name, the one that agrees with these traits."""
    found = named(name, jobs)
    for key, value in traits.items():
        found = [job for job in found if job.has(key, value)] or found
    if len(found) > 1:
        raise ConfigError(f"'{name}' could mean {found[0].title} or {found[1].title}. Give them their own names.")
    return found[0]


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        raise type(error)(f"In {place}: {error}") from error


def _entry_jobs(entry: Mapping[str, Any], defaults: Dotted, overrides: Dotted, earlier: Sequence[Job]) -> Iterator[Job]:
    links = {key.lower(): names for key, names in entry.items() if key.lower() in LINKS}
    own = merged({key: value for key, value in entry.items() if key.lower() not in LINKS})
    whole = merged(defaults, {key: value for key, value in own.items() if value is not None}, overrides)
    whole = {key: value for key, value in whole.items() if value is not None or not key.endswith(".name")}
    load_plugins(Request.of(whole))
    shared = whole.keys() - own.keys()
    for outer in _multiplied(whole | links, ("method", "task", *links), len(earlier)):
        sources = {LINKS[key]: str(outer.pop(key)) for key in links}
        axes = [key for key, value in outer.items() if _is_axis(key, value, outer)]
        for values in _multiplied(outer, axes, len(earlier)):
            traits = {"task": values.get("task"), "seed": values.get("seed", 0), **values}
            needs = {key: closest(name, earlier, traits) for key, name in sources.items()}
            swept = [key for key in axes if key not in IN_OTHER_COLUMNS and len(outer[key]) > 1]
            yield _job(values, shared, needs, swept, len(_options(whole.get("method"))) > 1)


def _options(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _multiplied(values: Dotted, keys: Sequence[str], already: int) -> Iterator[Dotted]:
    axes = {key: _options(values[key]) for key in keys if key in values}
    if empty := next((key for key, choices in axes.items() if not choices), None):
        raise ConfigError(f"The list for '{empty}' is empty, which leaves nothing to run.")
    if already + math.prod(map(len, axes.values())) > MAX_RUNS:
        raise ConfigError(f"A suite may have at most {MAX_RUNS:,} runs.")
    return (values | dict(zip(axes, choice, strict=True)) for choice in product(*axes.values()))


def _is_axis(key: str, value: Any, values: Dotted) -> bool:
    """An option that takes a list is varied only by a list of lists."""
    if not isinstance(value, list) or key in LISTS:
        return False
    return bool(value and all(isinstance(each, list) for each in value)) or key not in list_options(values)


def _job(values: Dotted, shared: set[str], needs: Mapping[str, Job], swept: Sequence[str], methods: bool) -> Job:
    """`shared` are the keys that the entry did not give itself, and `methods` says whether it lists several."""
    source, start, supplied = needs.get("checkpoint"), needs.get("train.start"), {}
    if source:  # it is planned as the run that trained it, less the training
        supplied = {key: value for key, value in source.values.items() if key.startswith(OF_TRAINING)}
        supplied = {key: value for key, value in supplied.items() if not key.startswith("models.judge.")}
    elif start:
        supplied = {key: value for key, value in start.values.items() if key.startswith("models.responder.")}
    if earlier := source or start:
        supplied["profile"] = earlier.plan.profile
    folder = None if source else _trained_folder(values)
    trained = {"method": Checkpoint.open(folder).manifest.method} if folder else supplied
    from_checkpoint = bool(source or folder)
    method = find_method(Request.of(trained if from_checkpoint and "method" in shared else trained | values))
    if earlier:
        _require_checkpoint(earlier, method, is_start=not source)
    values = applicable(values, shared, method, from_checkpoint)
    with console.no_progress():  # the run itself will warn
        plan = make_plan(Request.of(supplied | values))
    if source:
        backends = plan.backends_for(plan.method, *plan.scorers) | plan.user_backends()
        plan = replace(plan, trainer=None, trains_in_environment=False, backends=backends)
        # A checkpoint never supplies the environment's models, so the entry takes those that it leaves open.
        roles = tuple(key.removesuffix("name") for key in _cast_keys(plan) if key.startswith("models."))
        open_roles = tuple(role for role in roles if f"{role}name" not in values)
        values = {key: value for key, value in supplied.items() if key.startswith(open_roles)} | values
    given = values.get("name")
    name = f"{given} {method.name}" if given and methods else str(given or plan.name)
    shown = [key for key in swept if key in values and (given or not key.startswith("method."))]
    cast = [key for key in shown if key in _cast_keys(plan)]
    shown = [key for key in shown if key not in cast]
    name += f" ({', '.join(_setting(key, values[key], plan) for key in shown)})" if shown else ""
    short = str(given or method.name)
    names = tuple(each.lower() for each in (short, name, f"{short} on {plan.task.name}"))
    return Job(
        names,
        values | {"name": name},
        replace(plan, name=name),
        needs,
        [_setting(key, values[key], plan) for key in cast],
    )


def _trained_folder(values: Dotted) -> Path | None:
    """The entry's own checkpoint. A bare adapter is none, since it supplies no method or profile."""
    named = Request.of(values).checkpoint
    return Path(named) if named and not is_peft_adapter(named) else None


def _cast_keys(plan: Plan) -> list[str]:
    if not (plan.environment and plan.task_options.simulate) or plan.environment.is_standard:
        return []
    return ["task.simulator.persona", *(f"models.{role}.name" for role in plan.environment.spec.roles)]


def _setting(key: str, value: Any, plan: Plan) -> str:
    """A row's name is published, so it holds no local path."""
    role = key.removeprefix("models.").removesuffix(".name")
    if role in plan.backends:
        return f"{role}={plan.backends[role].label}"
    return f"{key.removeprefix('method.')}={Path(value).name or value if isinstance(value, str) else value}"


def _require_checkpoint(source: Job, method: MethodSpec, is_start: bool) -> None:
    if not source.plan.trainer:
        raise ConfigError(f"{source.title} trains nothing, so it leaves no checkpoint.")
    trained = source.plan.method.name
    can_start = method.trainer and TRAINERS.get(method.trainer).can_start_from(trained)
    if not (can_start if is_start else trained == method.name):
        raise ConfigError(f"'{method.name}' cannot {'start from' if is_start else 'use'} that of {source.title}.")
