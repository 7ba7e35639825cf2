"""Which of a suite's shared settings apply to one run."""

from collections.abc import Collection
from typing import Any, get_args, get_origin

from harness.core.errors import unknown
from harness.core.options import Options, declares, fields, parse
from harness.engine.backend import BACKENDS
from harness.environments.environment import ENVIRONMENTS
from harness.metrics.scorer import SCORERS
from harness.runs.method import METHODS, MethodSpec
from harness.runs.resolve.lookup import (
    find_environment,
    find_task,
    implied_by,
    plays_episodes,
    roles_of,
    roles_of_the_user,
)
from harness.runs.resolve.request import ROLE_FLAGS, Dotted, Request
from harness.runs.trainer import TRAINERS

OF_PLUGINS = ("method.", "train.", "task.", "environment.")
CHOSEN_BY_A_CHECKPOINT = ("method", "profile", "models.responder.name", "models.planner.name")


def applicable(values: Dotted, shared: Collection[str], method: MethodSpec, from_checkpoint: bool) -> Dotted:
    """`values` without those of the `shared` keys that this run has no use for."""
    trainer = TRAINERS.get(method.trainer) if method.trainer and not from_checkpoint else None
    task = find_task(Request.of(values))
    kinds: dict[str, type[Options]] = {"method.": Options if from_checkpoint else method.options, "task.": task.options}
    kinds["train."] = trainer.options if trainer else Options
    roles = set(roles_of(method, trainer, *SCORERS.all().values()))
    declared = roles_of(*METHODS.all().values(), *TRAINERS.all().values(), *ENVIRONMENTS.all().values())
    known = {*ROLE_FLAGS.values(), *roles, *declared}

    def applies(key: str) -> bool:
        section, _, rest = key.partition(".")
        if section == "models" and (role := rest.partition(".")[0]) not in known:
            raise unknown("model role", role, known)
        if key not in shared:
            return True
        if from_checkpoint and key in CHOSEN_BY_A_CHECKPOINT:
            return False
        if section == "models":
            return role in roles
        return not key.startswith(OF_PLUGINS) or declares(kinds[f"{section}."], f"{section}.", key)

    of_task = {key: value for key, value in values.items() if key.startswith("task.") and applies(key)}
    of_roles = {key: value for key, value in values.items() if key.startswith("models.")}  # some may be optional
    named = find_environment(Request.of(of_task | of_roles), task)
    is_played = plays_episodes(trainer) or parse(task.options, "task.", implied_by(named) | of_task).simulate
    kinds["environment."] = named.options if named and is_played else Options
    if named:  # a shared reward is meant for the runs that need one, and would displace this one's
        roles -= {"simulator", "reward"} if named.pays else {"simulator"}
    roles |= set(roles_of_the_user(named)) if is_played else set()
    # A floor has no responder, but is evaluated on the turns that naming one chooses.
    profile = {"profile": "standard"} if method.floor and "models.responder.name" in values else {}
    return profile | {key: value for key, value in values.items() if applies(key)}


def list_options(values: Dotted) -> set[str]:
    """The keys whose value is itself a list."""
    method = METHODS.get(str(values["method"])) if values.get("method") else None
    trainer = TRAINERS.get(method.trainer) if method and method.trainer else None
    plugins: list[tuple[str, Any]] = [
        ("task.", find_task(Request.of(values))),
        ("method.", method),
        ("train.", trainer),
    ]
    roles = {key.split(".")[1] for key in values if key.startswith("models.")}
    plugins += [("environment.", each) for each in ENVIRONMENTS.all().values()]
    plugins += [(f"models.{role}.", kind) for role in roles for kind in BACKENDS.all().values()]
    return {
        key
        for prefix, plugin in plugins
        for key, field in (fields(plugin.options, prefix) if plugin else ())
        if {get_origin(each) for each in (field.annotation, *get_args(field.annotation))} & {list, tuple}
    }
