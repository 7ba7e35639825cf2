"""Which environment a request names, and what follows from that for its other settings and its roles."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from harness.core.errors import ConfigError
from harness.core.options import declares, dump, flatten
from harness.core.plugins import Role
from harness.data.task import TaskSpec
from harness.environments.environment import ENVIRONMENTS, STANDARD, EnvironmentSpec
from harness.runs.resolve.profiles import apply_presets, with_roles_in_use
from harness.runs.resolve.request import Request
from harness.runs.trainer import TrainerSpec

SIMULATOR = Role("Plays the user.", needs=("generate|replay",))


def find_environment(request: Request, task: TaskSpec) -> EnvironmentSpec | None:
    """The user's choice, else the task's. None leaves it to `--simulator`."""
    name = request.over(apply_presets(request, task.presets)).read(task.options, "task").environment or task.environment
    return with_roles_in_use(ENVIRONMENTS.get(name), request) if name else None


def implied_by(named: EnvironmentSpec | None) -> dict[str, Any]:
    return {"task.environment": named.name, "task.simulate": True} if named else {}


def roles_of_the_user(named: EnvironmentSpec | None) -> Mapping[str, Role]:
    return named.roles if named else {"simulator": SIMULATOR}


def require_own_roles(named: EnvironmentSpec, of_the_agent: Iterable[str]) -> None:
    """Under one name, a single model would both belong to the user and be trained, or judge the result."""
    if shared := named.roles.keys() & {"responder", "reward", "judge", *of_the_agent} - {"simulator"}:
        role = min(shared)
        raise ConfigError(
            f"The environment '{named.name}' declares the role '{role}', which is taken by the method or the harness. "
            f"Rename it in @environment, such as to '{named.name}_{role}'."
        )


def plays_episodes(trainer: TrainerSpec | None) -> bool:
    """A trainer says so by declaring a simulator, which stands for whatever roles the environment has."""
    return trainer is not None and "simulator" in trainer.roles


def training_in(trainer: TrainerSpec, named: EnvironmentSpec, request: Request) -> TrainerSpec:
    """The trainer with the environment's roles. One that pays needs no reward model, unless the user names one."""
    replaced = ("simulator", "reward") if named.pays and not request.names("reward") else ("simulator",)
    own = {name: role for name, role in trainer.roles.items() if name not in replaced}
    return replace(trainer, roles={**own, **named.roles})


def as_in_evaluation(trainer: TrainerSpec, named: EnvironmentSpec, request: Request, task: TaskSpec) -> dict[str, Any]:
    """Defaults for `train.simulator`, so that one cap serves both. The standard environments keep the two apart."""
    evaluated = flatten(dump(request.read(task.options, "task").simulator), "train.simulator.")
    shared = {key: value for key, value in evaluated.items() if declares(trainer.options, "train.", key)}
    return {} if named.name in STANDARD else shared
