"""The method plugin: a coroutine that answers one turn."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.core.options import Options
from harness.core.plugins import Plugin, Presets, Role, require_coroutine, require_name
from harness.core.records import Example, Reply, Turn
from harness.core.registry import Registry
from harness.data.corpus import Corpus
from harness.data.dataset import Dataset
from harness.engine.context import Context, Model, Trace
from harness.engine.engine import Engine


class Setup:
    """What a method's one-time set-up may use. What it returns becomes `Context.shared`."""

    def __init__(self, engine: Engine, dataset: Dataset | None, options: Any, checkpoint: Path | None) -> None:
        self._engine = engine
        self._dataset = dataset
        self._trace = Trace("setup")
        self.options = options
        corpus = dataset.corpus if dataset else Corpus({})
        self.strategies, self.emotions, self.topics = corpus.strategies, corpus.emotions, corpus.topics
        self.checkpoint = checkpoint
        """The folder that the method's trainer wrote, if it has one."""

    def training_examples(self) -> list[Example]:
        return self._dataset.training_examples() if self._dataset else []

    def model(self, role: str) -> Model:
        return Model(self._engine, role, self._trace)


MethodFunction = TypeVar("MethodFunction", bound=Callable[[Turn, Context], Awaitable[Reply]])


@dataclass(frozen=True)
class MethodSpec(Plugin):
    reply: Callable[[Turn, Context], Awaitable[Reply]]
    roles: Mapping[str, Role]
    setup: Callable[[Setup], Awaitable[Any]] | None
    trainer: str | None
    presets: Presets
    scorers: tuple[str, ...]
    floor: bool
    calls: Callable[[Any], int] | None
    values: Callable[[Turn, Context], Awaitable[Sequence[float]]] | None


METHODS: Registry[MethodSpec] = Registry("method", "harness.methods")


def method(
    name: str,
    *,
    options: type[Options] = Options,
    roles: Mapping[str, Role] | None = None,
    setup: Callable[[Setup], Awaitable[Any]] | None = None,
    trainer: str | None = None,
    presets: Presets | None = None,
    scorers: Sequence[str] = (),
    floor: bool = False,
    calls: Callable[[Any], int] | None = None,
    values: Callable[[Turn, Context], Awaitable[Sequence[float]]] | None = None,
) -> Callable[[MethodFunction], MethodFunction]:
    """Register a coroutine that answers one turn.

    A method has a responder as well as its `roles`, unless it is a `floor`: a method without models,
    which is scored beside every result. Its `scorers` are added to those of every run. If its number of
    calls depends on what the model answers, `calls` tells `--dry-run` the usual one from the options.
    A method that learns a Q value for each strategy gives them through `values`, for `harness analyse`.
    """
    require_name(name, "method")
    all_roles = {**({} if floor else {"responder": Role("Writes the reply.")}), **(roles or {})}

    def register(reply: MethodFunction) -> MethodFunction:
        require_coroutine(reply, f"method '{name}'")
        spec = MethodSpec(
            name, options, reply, all_roles, setup, trainer, presets or {}, tuple(scorers), floor, calls, values
        )
        METHODS.add(spec, reply)
        return reply

    return register
