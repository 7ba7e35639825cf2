"""The five kinds of plugin, and the decorators that register them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from harness.core.errors import ConfigError
from harness.core.fingerprint.origins import Origin
from harness.core.options import Options
from harness.core.records import Reply, Sample, Turn
from harness.core.registry import Registry, origin_of
from harness.core.settings import TaskOptions
from harness.engine.backend import Backend

if TYPE_CHECKING:
    from harness.data.corpus import Corpus
    from harness.data.source import Source
    from harness.engine.context import Context
    from harness.metrics.statistic import Scoring
    from harness.runs.generation import Setup
    from harness.runs.training import Training

Better = Literal["higher", "lower", "neither"]
Presets = Mapping[str, Mapping[str, Any]]
"""Defaults that apply, in order, when their conditions hold: `profile=quick`, or several joined by spaces."""

MethodFunction = TypeVar("MethodFunction", bound="Callable[[Turn, Context], Awaitable[Reply]]")
TaskFunction = TypeVar("TaskFunction", bound="Callable[[Source], Corpus]")
TrainerFunction = TypeVar("TrainerFunction", bound="Callable[[Training], Awaitable[None]]")
ScorerFunction = TypeVar("ScorerFunction", bound="Callable[[Sequence[Sample], Scoring], Any]")
BackendClass = TypeVar("BackendClass", bound=type[Backend])


@dataclass(frozen=True)
class Role:
    """A model that a plugin calls.

    Each of `needs` is a capability, or alternatives written `generate|rate`. The model is the user's,
    else the profile's, else `default`, which is a model or the name of another role. A run goes without the
    role if it is `optional` and unnamed, or when the condition `unless` holds, which is written as for presets.
    """

    help: str
    needs: tuple[str, ...] = ("generate",)
    default: str | None = None
    optional: bool = False
    unless: str | None = None


@dataclass(frozen=True)
class Demand:
    """What a trainer will need, for `--dry-run`."""

    calls: Mapping[str, int] = field(default_factory=dict)
    """The most calls to each role, retries aside."""
    trained: Sequence[str] = ()
    """The role behind each network that has an optimiser."""
    copies: Sequence[str] = ()
    """The role behind each further fork, such as a target network."""
    lora_rank: int | None = None
    top_layers: int | None = None
    pass_tokens: int = 2048
    """Tokens in a pass with gradients."""
    recompute: bool = False


@dataclass(frozen=True)
class Plugin:
    name: str
    help: str
    options: type[Options]
    origin: Origin | None = field(default=None, kw_only=True)
    """Where a user's plugin came from. None for a built-in one."""


@dataclass(frozen=True)
class MethodSpec(Plugin):
    reply: "Callable[[Turn, Context], Awaitable[Reply]]"
    roles: Mapping[str, Role]
    setup: "Callable[[Setup], Awaitable[Any]] | None"
    trainer: str | None
    presets: Presets
    scorers: tuple[str, ...]
    floor: bool
    calls: Callable[[Any], int] | None
    values: "Callable[[Turn, Context], Awaitable[Sequence[float]]] | None"


@dataclass(frozen=True)
class TaskSpec(Plugin):
    load: "Callable[[Source], Corpus]"
    suffixes: tuple[str, ...] = ()
    path: Path | None = None
    presets: Presets = field(default_factory=dict)


@dataclass(frozen=True)
class TrainerSpec(Plugin):
    train: "Callable[[Training], Awaitable[None]]"
    roles: Mapping[str, Role]
    presets: Presets
    budget: Callable[[Any], str] | None
    demand: "Callable[[Training], Demand] | None" = None
    distributed: bool = False
    starts_from: str | None = None


@dataclass(frozen=True)
class ScorerSpec(Plugin):
    score: "Callable[[Sequence[Sample], Scoring], Any]"
    better: Better
    roles: Mapping[str, Role]
    calls: int | None = None
    code: str | None = None
    """The hash of code that a built-in scorer loads from elsewhere."""


@dataclass(frozen=True)
class BackendSpec(Plugin):
    create: type[Backend]


METHODS: Registry[MethodSpec] = Registry("method", "harness.methods")
TASKS: Registry[TaskSpec] = Registry("task", "harness.tasks")
TRAINERS: Registry[TrainerSpec] = Registry("trainer", "harness.trainers")
SCORERS: Registry[ScorerSpec] = Registry("scorer", "harness.metrics")
BACKENDS: Registry[BackendSpec] = Registry("back end", "harness.backends", "harness.environments", "harness.judges")
REGISTRIES: tuple[Registry[Any], ...] = (METHODS, TASKS, TRAINERS, SCORERS, BACKENDS)


def method(
    name: str,
    *,
    options: type[Options] = Options,
    roles: Mapping[str, Role] | None = None,
    setup: "Callable[[Setup], Awaitable[Any]] | None" = None,
    trainer: str | None = None,
    presets: Presets | None = None,
    scorers: Sequence[str] = (),
    floor: bool = False,
    calls: Callable[[Any], int] | None = None,
    values: "Callable[[Turn, Context], Awaitable[Sequence[float]]] | None" = None,
) -> Callable[[MethodFunction], MethodFunction]:
    """Register a coroutine that answers one turn.

    A method has a responder as well as its `roles`, unless it is a `floor`: a method without models,
    which is scored beside every result. Its `scorers` are added to those of every run. If its number of
    calls depends on what the model answers, `calls` tells `--dry-run` the usual one from the options.
    A method that learns a Q value for each strategy gives them through `values`, for `harness analyse`.
    """
    _require_name(name, "method")
    responder = {} if floor else {"responder": Role("Writes the reply.")}

    def register(reply: MethodFunction) -> MethodFunction:
        _require_coroutine(reply, f"method '{name}'")
        spec = MethodSpec(
            name,
            _summary(reply),
            options,
            reply,
            {**responder, **(roles or {})},
            setup,
            trainer,
            presets or {},
            tuple(scorers),
            floor,
            calls,
            values,
            origin=origin_of(reply),
        )
        METHODS.add(spec, reply.__module__)
        return reply

    return register


def task(
    name: str, *, options: type[TaskOptions] = TaskOptions, suffixes: Sequence[str] = (), presets: Presets | None = None
) -> Callable[[TaskFunction], TaskFunction]:
    """Register a function that loads a corpus. With `suffixes`, it loads any such file that `--task` names."""
    _require_name(name, "task")
    if not issubclass(options, TaskOptions):
        raise ConfigError(f"The options of the task '{name}' must extend TaskOptions.")

    def register(load: TaskFunction) -> TaskFunction:
        spec = TaskSpec(
            name, _summary(load), options, load, tuple(suffixes), presets=presets or {}, origin=origin_of(load)
        )
        TASKS.add(spec, load.__module__)
        return load

    return register


def trainer(
    name: str,
    *,
    options: type[Options] = Options,
    roles: Mapping[str, Role] | None = None,
    presets: Presets | None = None,
    budget: Callable[[Any], str] | None = None,
    demand: "Callable[[Training], Demand] | None" = None,
    distributed: bool = False,
    starts_from: str | None = None,
) -> Callable[[TrainerFunction], TrainerFunction]:
    """Register a coroutine that writes a checkpoint.

    `roles` are the models that only training needs. `budget` says, from the options, how much work it is.
    `demand` gives `--dry-run` its calls and memory. Only a `distributed` trainer may run under a launcher.
    With `starts_from`, the trainer's option `start` may name a checkpoint of that method.
    """
    _require_name(name, "trainer")

    def register(train: TrainerFunction) -> TrainerFunction:
        _require_coroutine(train, f"trainer '{name}'")
        spec = TrainerSpec(
            name,
            _summary(train),
            options,
            train,
            roles or {},
            presets or {},
            budget,
            demand,
            distributed,
            starts_from,
            origin=origin_of(train),
        )
        TRAINERS.add(spec, train.__module__)
        return train

    return register


def scorer(
    name: str, *, better: Better, roles: Mapping[str, Role] | None = None, calls: int | None = None
) -> Callable[[ScorerFunction], ScorerFunction]:
    """Register a function or coroutine that gives a number per sample, or a `Statistic`.

    It may give several of these in a mapping, and each is then reported as `name/key`.

    If it asks a model again after an unreadable answer, `calls` tells `--dry-run` the usual number per sample.
    """
    _require_name(name, "scorer")

    def register(score: ScorerFunction) -> ScorerFunction:
        spec = ScorerSpec(name, _summary(score), Options, score, better, roles or {}, calls, origin=origin_of(score))
        SCORERS.add(spec, score.__module__)
        return score

    return register


def backend(name: str, *, options: type[Options] = Options) -> Callable[[BackendClass], BackendClass]:
    """Register a `Backend` class under the spelling `name:MODEL`."""
    _require_name(name, "backend")

    def register(create: BackendClass) -> BackendClass:
        origin = origin_of(create)
        create.kind, create._sources = name, (origin and origin.loaded) or create._sources
        BACKENDS.add(BackendSpec(name, _summary(create), options, create, origin=origin), create.__module__)
        return create

    return register


def _summary(plugin: object) -> str:
    return " ".join((inspect.getdoc(plugin) or "").partition("\n\n")[0].split())


def _require_name(name: object, decorator: str) -> None:
    if not isinstance(name, str):
        raise ConfigError(f'@{decorator} needs a name, as in @{decorator}("my-{decorator}").')


def _require_coroutine(function: object, what: str) -> None:
    if not inspect.iscoroutinefunction(function):
        raise ConfigError(f"The {what} must be defined with `async def`.")
