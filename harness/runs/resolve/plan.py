"""Resolve a request into a plan: every plugin found, every option parsed, every role filled.

Later layers win: declared defaults, the profile and the plugins' presets, a checkpoint, then the user.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from harness.backends.token_model import TokenModel
from harness.core import console
from harness.core.errors import ConfigError, unknown
from harness.core.launch import process_count
from harness.core.options import Options, declares, dump, flatten, parse
from harness.core.records import ASSESSOR
from harness.core.settings import Decoding, Protocol, ScoreOptions, Selection, TaskOptions
from harness.data.task import TaskSpec
from harness.engine.backend import Backend
from harness.engine.engine import Engine
from harness.environments.environment import ENVIRONMENTS, STANDARD, Environment, EnvironmentSpec, standard_environment
from harness.metrics.scorer import ScorerSpec
from harness.runs.method import MethodSpec
from harness.runs.resolve.checkpoint import Checkpoint, is_peft_adapter
from harness.runs.resolve.lookup import (
    as_in_evaluation,
    choose_scorers,
    find_environment,
    find_method,
    find_task,
    implied_by,
    load_plugins,
    named_for_judge,
    paid_by_the_assessor,
    plays_episodes,
    require_own_roles,
    roles_of,
    roles_of_the_user,
    training_in,
    without_unknown_training,
)
from harness.runs.resolve.models import (
    NO_ADAPTER,
    check_backends,
    check_scorers,
    create_backends,
    require_language,
    require_probabilities,
    unused_roles,
)
from harness.runs.resolve.profiles import PROFILES, apply_presets, with_roles_in_use
from harness.runs.resolve.request import Request
from harness.runs.resolve.rollouts import colocated_rollouts, wide_calls
from harness.runs.trainer import NAMED_STARTS, TRAINERS, TrainerSpec

MIN_PROMPT_TOKENS = 32


@dataclass(frozen=True)
class Plan:
    name: str
    profile: str
    selection: Selection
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
    environment: Environment | None = None
    """None if neither evaluation nor training plays episodes."""
    trains_in_environment: bool = False

    def backends_for(
        self, *plugins: MethodSpec | TrainerSpec | ScorerSpec | EnvironmentSpec | None
    ) -> dict[str, Backend]:
        return {role: self.backends[role] for role in roles_of(*plugins)}

    def user_backends(self) -> dict[str, Backend]:
        """The environment's models, if evaluation simulates."""
        return self.backends_for(self.environment.spec) if self.environment and self.task_options.simulate else {}

    def engine(self, checkpoint: Checkpoint | None, use_cache: bool = False, seed: int | None = None) -> Engine:
        """For answering: the method's models with their trained weights, and the environment's."""
        backends = checkpoint.apply(self.backends_for(self.method)) if checkpoint else self.backends_for(self.method)
        seed = self.selection.seed if seed is None else seed
        return Engine(backends | self.user_backends(), self.decoding, seed, use_cache)

    def describe_training(self) -> dict[str, Any]:
        """The trainer's options, with a starting checkpoint under its hash, since its path says nothing."""
        if not (start := self.start):
            return dump(self.train_options)
        is_own = start.manifest.train.get("seed") == self.selection.seed
        recipe = {"start_recipe": start.recipe} if is_own else {}
        return dump(self.train_options) | {"start": start.manifest.sha256} | recipe

    def check_models(self) -> None:
        """Refuse models that cannot do their part. Their configurations are read, but no weights."""
        check_backends(self.backends)
        check_scorers(self.scorers, self.backends, self.score_options)
        responder, budget = self.backends.get("responder"), self.decoding.max_tokens
        if responder and responder.context_window - budget < MIN_PROMPT_TOKENS:
            raise ConfigError(
                f"decoding.max_tokens={budget} leaves no room for a prompt in the "
                f"{responder.context_window}-token window of {responder.label}."
            )
        for role, declared in self.method.roles.items() if self.trainer else ():
            if "weights" in declared.needs and not self.backends[role].can("weights"):
                raise ConfigError(f"{self.backends[role].label} thinks before it replies, so it cannot be trained.")
            if "weights" in declared.needs and process_count() > 1:
                from harness.nn.hardware import require_own_device

                require_own_device(getattr(self.backends[role].options, "device", "auto"))
        for checkpoint in filter(None, (self.checkpoint, self.start)):
            checkpoint.apply(self.backends)


def make_plan(given: Request, user_is_a_person: bool = False) -> Plan:
    """A person takes the place of the environment, and so of its models."""
    plugins = load_plugins(given)
    if is_bare_adapter := bool(given.checkpoint and is_peft_adapter(given.checkpoint)):
        given = _adapter_as_responder(given)
    checkpoint = Checkpoint.open(Path(given.checkpoint)) if given.checkpoint else None
    request = given.over(checkpoint.defaults(given)) if checkpoint else given
    method, task = find_method(request), find_task(request)
    if checkpoint:
        checkpoint.require_fit(method, given)
    trainer = TRAINERS.get(method.trainer) if method.trainer and not checkpoint else None
    if not trainer and (key := given.first_key("train.")):
        if not checkpoint:
            raise ConfigError(f"{key} has no effect: the method '{method.name}' is not trained.")
        console.warn("--checkpoint skips training, so the train.* settings are not used.")
        request = Request.of({key: value for key, value in request.dotted().items() if not key.startswith("train.")})
    start = None
    if trainer and (start := _open_start(method, trainer, request)):
        shape = {key: value for key, value in start.shape.items() if declares(trainer.options, "train.", key)}
        request = request.over(start.defaults(given) | shape)

    profile = (request.profile or ("standard" if "responder" in request.models else "quick")).lower()
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    request = replace(request, profile=profile)
    named = find_environment(request, task)
    request, given = paid_by_the_assessor(request, named).over(implied_by(named)), paid_by_the_assessor(given, named)
    presets = apply_presets(request, *(each.presets for each in (task, named, method, trainer) if each))
    presets = without_unknown_training(presets, named, trainer)
    simulated = request.over(presets).read(task.options, "task").simulate
    _require_effect(given, simulated)
    _require_goal(request.read(task.options, "task"), task, named)
    simulated = simulated and not user_is_a_person
    subset = {"limit": PROFILES[profile].conversations} if simulated else PROFILES[profile].subset
    request = request.over(presets).over({} if "limit" in request.options else subset).over(PROFILES[profile].settings)

    declared = roles_of(method, TRAINERS.all().get(str(method.trainer)))
    if named:
        require_own_roles(named, roles_of(method, trainer))
        declared |= named.roles
    method, trainer = with_roles_in_use(method, request), trainer and with_roles_in_use(trainer, request)
    trains_in_environment = plays_episodes(trainer)
    if trainer and named and trains_in_environment:
        trainer = training_in(trainer, named, request)
        request = request.over(as_in_evaluation(trainer, named, request, task))
    scorers = choose_scorers(
        *method.scorers,
        *(named.scorers if named and simulated else ()),
        *request.scorers,
        judged=not request.switches_off("judge"),
        simulated=simulated,
        has_corpus=True,
        environment=named if named and named.name not in STANDARD else None,
    )
    roles = {
        **(roles_of_the_user(named) if simulated else {}),
        **roles_of(method, trainer, *scorers),
    }
    if checkpoint:  # nothing is trained, so a back end need only load the weights
        roles = {name: replace(role, needs=tuple(set(role.needs) - {"weights"})) for name, role in roles.items()}
    method_options = request.read(method.options, "method")
    backends = create_backends(roles, request, profile)
    if colocated := colocated_rollouts(trainer, backends, request):
        return make_plan(given.over(colocated), user_is_a_person)
    if wider := wide_calls(trainer, backends, request):
        backends = create_backends(roles, request.over(wider), profile)
    if start:
        start.keep_prompts(backends, [name for name, role in method.roles.items() if "weights" in role.needs])
    plan = Plan(
        name=request.name or _default_name(method, method_options, presets),
        profile=profile,
        selection=request.selection(),
        decoding=request.read(Decoding, "decoding"),
        method=method,
        method_options=method_options,
        task=task,
        task_options=request.read(task.options, "task"),
        trainer=trainer,
        train_options=request.read(trainer.options if trainer else Options, "train"),
        scorers=named_for_judge(scorers, backends),
        score_options=request.read(ScoreOptions, "score"),
        backends=backends,
        checkpoint=checkpoint,
        plugins=plugins,
        start=start,
        environment=_environment(named, request, backends, is_played=simulated or trains_in_environment),
        trains_in_environment=trains_in_environment,
    )
    _require_shape(plan)
    responder = plan.backends.get("responder")
    if is_bare_adapter and (responder is request.models["responder"] or not isinstance(responder, TokenModel)):
        raise ConfigError(NO_ADAPTER)
    require_language(plan.backends_for(method, trainer), plan.task_options.language)
    if plan.score_options.probabilities:
        require_probabilities(backends.get("judge"), "score.probabilities")
    for section, options in (("task", plan.task_options), ("train", plan.train_options)):
        if flatten(dump(options)).get("simulator.stop") == "critic-probabilities":
            require_probabilities(backends.get("simulator"), f"{section}.simulator.stop")
    for role in unused_roles(roles, given, declared):
        console.warn(f"This run has no {role}, so that model is not used.")
    return plan


def _adapter_as_responder(given: Request) -> Request:
    """Someone else's adapter says nothing of a method. It is the responder, on the named model or on its own base."""
    adapter, method = given.checkpoint, find_method(given)
    if method.trainer:
        raise ConfigError(
            f"{adapter} is a PEFT adapter, not a checkpoint of '{method.name}'. Evaluate it under a method that is not "
            "trained, such as --method direct. To train on top of it, give it as --model instead."
        )
    if str(given.options.get("models.responder.adapter") or adapter) != adapter:
        raise ConfigError("--checkpoint and models.responder.adapter name different adapters. Leave out one.")
    key = "models.responder.adapter" if "responder" in given.models else "models.responder.name"
    return Request.of(given.dotted() | {"checkpoint": None, key: adapter})


def _environment(
    named: EnvironmentSpec | None, request: Request, backends: Mapping[str, Backend], is_played: bool
) -> Environment | None:
    if named and is_played:
        return Environment(named, request.read(named.options, "environment"))
    if key := request.first_key("environment."):
        reason = "this run plays no episodes" if named else "name an environment with --set task.environment=NAME"
        raise ConfigError(f"{key} has no effect: {reason}.")
    return standard_environment(backends["simulator"].can("replay")) if is_played else None


def _require_effect(given: Request, simulated: bool) -> None:
    if simulated and (key := given.first_key("task.turns_per_dialogue")):
        raise ConfigError(f"{key} has no effect: --limit counts whole conversations here.")
    if not simulated and (key := given.first_key("task.simulator.", "score.gamma")):
        raise ConfigError(f"{key} has no effect: it needs task.simulate=true.")


def _require_goal(options: TaskOptions, task: TaskSpec, named: EnvironmentSpec | None) -> None:
    if options.protocol in get_args(Protocol) and (not named or named.name in STANDARD):
        assessed = [name for name, each in ENVIRONMENTS.all().items() if ASSESSOR in each.roles]
        raise ConfigError(
            f"task.protocol needs a goal, and these conversations of '{task.name}' have none. "
            f"Name their kind with task.environment, as one of: {', '.join(assessed)}."
        )


def _open_start(method: MethodSpec, trainer: TrainerSpec, request: Request) -> Checkpoint | None:
    if not trainer.starts_from:
        return None
    # Read alone, since the other options may make sense only once the profile has been applied.
    named = {key: value for key, value in request.options.items() if key.lower() == "train.start"}
    path = getattr(parse(trainer.options, "train.", named), "start", None)
    if not path or path in NAMED_STARTS:
        return None
    start = Checkpoint.open(Path(path))
    if not trainer.can_start_from(start.manifest.method):
        wanted = " or ".join(trainer.starts_from)
        raise ConfigError(f"train.start names {start.name}, and '{method.name}' can start only from {wanted}.")
    return start.as_start_of(with_roles_in_use(method, request))


def _require_shape(plan: Plan) -> None:
    asked = flatten(dump(plan.train_options), "train.")
    for key, value in plan.start.shape.items() if plan.start else ():
        if asked.get(key, value) != value:
            raise ConfigError(f"train.start was trained with {key}={value}, so training must go on with that.")


def _default_name(method: MethodSpec, options: Options, presets: Mapping[str, Any]) -> str:
    """The method, and those of its options that differ from the profile's."""
    usual = flatten(dump(parse(method.options, "method.", presets)))
    changes = [f"{key}={value}" for key, value in flatten(dump(options)).items() if usual.get(key) != value]
    return f"{method.name}({', '.join(changes)})" if changes else method.name
