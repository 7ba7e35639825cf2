"""Resolve a request into a plan: every plugin found, every option parsed, every role filled.

Later layers win: declared defaults, the profile and the plugins' presets, a checkpoint, then the user.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.backends.token_model import TokenModel
from harness.core import console
from harness.core.errors import ConfigError, unknown
from harness.core.options import Options, dump, flatten, parse
from harness.core.plugins import Role
from harness.core.settings import Decoding, ScoreOptions, TaskOptions, Work
from harness.data.task import TaskSpec
from harness.engine.backend import Backend
from harness.metrics.scorer import ScorerSpec
from harness.runs.method import METHODS, MethodSpec
from harness.runs.resolve.checkpoint import Checkpoint, is_peft_adapter
from harness.runs.resolve.lookup import (
    choose_scorers,
    find_task,
    load_plugins,
    parse_task_options,
    parse_work,
    required,
    roles_of,
)
from harness.runs.resolve.models import create_backends, is_switched_off, require_language, unused_roles
from harness.runs.resolve.presets import apply_presets, with_roles_in_use
from harness.runs.resolve.profiles import PROFILES
from harness.runs.resolve.request import Values
from harness.runs.trainer import TRAINERS, TrainerSpec

SIMULATOR = Role("Plays the user.", needs=("generate|replay",))


@dataclass(frozen=True)
class Plan:
    name: str
    profile: str
    work: Work
    decoding: Decoding
    method: MethodSpec
    method_options: Options
    task: TaskSpec
    task_options: TaskOptions
    trainer: TrainerSpec | None
    train_options: Options
    scorers: Sequence[ScorerSpec]
    score_options: ScoreOptions
    backends: Mapping[str, Backend]
    checkpoint: Checkpoint | None
    plugins: Sequence[Mapping[str, str]]
    start: Checkpoint | None = None
    """The checkpoint that training carries on from."""

    def backends_for(self, *plugins: MethodSpec | TrainerSpec | ScorerSpec) -> dict[str, Backend]:
        return {role: self.backends[role] for role in roles_of(*plugins)}

    def describe_training(self) -> dict[str, Any]:
        """The trainer's options, with a starting checkpoint under its hash, since its path says nothing."""
        return dump(self.train_options) | ({"start": self.start.manifest.sha256} if self.start else {})


def make_plan(given: Values) -> Plan:
    plugins = load_plugins(given)
    if is_bare_adapter := bool(given.get("checkpoint")) and is_peft_adapter(str(given["checkpoint"])):
        given = _adapter_as_responder(given)
    checkpoint = Checkpoint.open(Path(str(given["checkpoint"]))) if given.get("checkpoint") else None
    values = (checkpoint.defaults(given) if checkpoint else {}) | given
    method = METHODS.get(required(values, "method"))
    task = find_task(values)
    if checkpoint:
        checkpoint.require_method(method.name)
        # An option that can drop a role decides what was trained.
        for fixed in {role.unless.partition("=")[0] for role in method.roles.values() if role.unless} & given.keys():
            checkpoint.require_setting(fixed, given[fixed])
    trainer = TRAINERS.get(method.trainer) if method.trainer and not checkpoint else None
    if not trainer and (key := next((key for key in given if key.startswith("train.")), None)):
        if not checkpoint:
            raise ConfigError(f"{key} has no effect: the method '{method.name}' is not trained.")
        console.warn("--checkpoint skips training, so the train.* settings are not used.")
        values = {key: value for key, value in values.items() if not key.startswith("train.")}

    start = _open_start(trainer, values)
    if start:
        values = start.defaults(given) | values

    profile = str(values.get("profile") or ("standard" if values.get("models.responder.name") else "quick")).lower()
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    values["profile"] = profile
    presets = apply_presets(values, task.presets, method.presets, trainer.presets if trainer else {})
    simulated = parse_task_options(task, presets | values).simulate
    _require_effect(given, simulated)
    subset = {"limit": PROFILES[profile].conversations} if simulated else PROFILES[profile].subset
    values = {**({} if "limit" in values else subset), **presets, **values}

    declared = roles_of(method, *([TRAINERS.get(method.trainer)] if method.trainer in TRAINERS.all() else []))
    method, trainer = with_roles_in_use(method, values), trainer and with_roles_in_use(trainer, values)
    judged = not is_switched_off(values.get("models.judge.name"))
    scorers = choose_scorers(values, judged, simulated, *method.scorers)
    roles = ({"simulator": SIMULATOR} if simulated else {}) | roles_of(
        method, *([trainer] if trainer else []), *scorers
    )
    if checkpoint:  # nothing is trained, so a back end need only load the weights
        roles = {name: replace(role, needs=tuple(set(role.needs) - {"weights"})) for name, role in roles.items()}
    method_options = parse(method.options, "method.", values)
    plan = Plan(
        name=str(values.get("name") or _default_name(method, method_options, presets)),
        profile=profile,
        work=parse_work(values),
        decoding=parse(Decoding, "decoding.", values),
        method=method,
        method_options=method_options,
        task=task,
        task_options=parse_task_options(task, values),
        trainer=trainer,
        train_options=parse(trainer.options if trainer else Options, "train.", values),
        scorers=scorers,
        score_options=parse(ScoreOptions, "score.", values),
        backends=create_backends(roles, values, profile),
        checkpoint=checkpoint,
        plugins=plugins,
        start=start,
    )
    responder = plan.backends.get("responder")
    if is_bare_adapter and (responder is values["models.responder.name"] or not isinstance(responder, TokenModel)):
        raise ConfigError("An adapter needs a responder on transformers or vLLM. Name its base model with --model.")
    require_language(plan.backends_for(method, *([trainer] if trainer else [])), plan.task_options.language)
    for role in unused_roles(roles, given, declared):
        console.warn(f"This run has no {role}, so that model is not used.")
    return plan


def _adapter_as_responder(given: Values) -> Values:
    """Someone else's adapter says nothing of a method. It is the responder, on the named model or on its own base."""
    adapter, method = str(given["checkpoint"]), METHODS.get(required(given, "method"))
    if method.trainer:
        raise ConfigError(
            f"{adapter} is a PEFT adapter, not a checkpoint of '{method.name}'. Evaluate it under a method that is not "
            "trained, such as --method direct. To train on top of it, give it as --model instead."
        )
    if str(given.get("models.responder.adapter") or adapter) != adapter:
        raise ConfigError("--checkpoint and models.responder.adapter name different adapters. Leave out one.")
    key = "models.responder.adapter" if given.get("models.responder.name") else "models.responder.name"
    return {name: value for name, value in given.items() if name != "checkpoint"} | {key: adapter}


def _require_effect(given: Values, simulated: bool) -> None:
    of_turns, of_simulation = ("task.turns_per_dialogue",), ("task.simulator.", "score.gamma")
    for key in given:
        if key.startswith(of_turns if simulated else of_simulation):
            reason = "--limit counts whole conversations here" if simulated else "it needs task.simulate=true"
            raise ConfigError(f"{key} has no effect: {reason}.")


def _open_start(trainer: TrainerSpec | None, values: Values) -> Checkpoint | None:
    path = (
        parse(trainer.options, "train.", values).model_dump().get("start") if trainer and trainer.starts_from else None
    )
    if not (trainer and path):
        return None
    start = Checkpoint.open(Path(path))
    start.require_method(str(trainer.starts_from))
    return start


def _default_name(method: MethodSpec, options: Options, presets: Mapping[str, Any]) -> str:
    """The method, and those of its options that differ from the profile's."""
    usual = flatten(dump(parse(method.options, "method.", presets)))
    changes = [f"{key}={value}" for key, value in flatten(dump(options)).items() if usual.get(key) != value]
    return f"{method.name}({', '.join(changes)})" if changes else method.name
