"""The trainer plugin: a coroutine that writes a checkpoint, and what it is handed."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from harness.core import console
from harness.core.errors import TrainingError, naming_role
from harness.core.launch import is_main_process
from harness.core.options import Options
from harness.core.plugins import Demand, Plugin, Presets, Role, require_coroutine, require_name
from harness.core.records import Example, Format, Turn
from harness.core.registry import Registry
from harness.core.settings import SimulatorOptions
from harness.core.storage import Versioned, read_file, write_file
from harness.data.dataset import Dataset
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.engine.requests import Sampling
from harness.environments.environment import Environment, standard_environment
from harness.environments.simulator import Simulator
from harness.metrics.strategy_reader import StrategyReader, strategy_reader
from harness.runs.training_log import Log, training_log

if TYPE_CHECKING:
    from harness.backends.vllm_rollouts import RolloutServer
    from harness.nn import Encoder, Network


VALIDATION_TURNS_PER_DIALOGUE = 4
FORMATS = "formats.json"
NAMED_STARTS = ("auto", "warm", "none")
"""What `train.start` may be, other than a path."""
ANY_METHOD = "*"


class _Formats(Versioned):
    counts: Mapping[str, Mapping[Format, int]]


class Training:
    """What a trainer works with. Weights saved under `checkpoint / ROLE` are loaded for that role."""

    def __init__(
        self,
        dataset: Dataset,
        engine: Engine,
        checkpoint: Path,
        options: Any,
        method_options: Any,
        start: Path | None,
        environment: Environment | None = None,
        start_name: str = "",
    ) -> None:
        self._environment = environment
        self._dataset = dataset
        self._engine = engine
        self._warned: set[str] = set()
        self._notes: list[str] = []
        self._validated_on: set[str] = set()
        self._networks: set[str] = set()
        self.options = options
        self.method_options = method_options
        self.seed = engine.seed
        self.strategies = dataset.corpus.strategies
        self.checkpoint = checkpoint
        self.roles = engine.roles
        """The roles that this run fills."""
        self.start = start
        """The folder of the checkpoint that `train.start` names."""
        self.start_name = start_name
        """What a result calls that checkpoint."""
        self.begun_with: dict[str, Path] = {}
        """The weights that `begin_with` has given to each role."""
        self.has_references = dataset.corpus.has_references
        decoding = engine.decoding
        self.sampling = Sampling(decoding.max_tokens, decoding.temperature, decoding.top_p, decoding.top_k or None)
        """How evaluation will decode."""

    def examples(self, split: str = "train", limit: int | None = None) -> list[Example]:
        """Turns of the training or validation split. A limit spreads them over many dialogues."""
        _require_readable(split)
        examples = self._dataset.select(split, limit, VALIDATION_TURNS_PER_DIALOGUE if limit else None)
        if split == "validation":
            self._validated_on.update(example.turn.dialogue for example in examples)
        return examples

    def simulator(self, options: SimulatorOptions, split: str = "train", limit: int | None = None) -> Simulator:
        """The run's environment, on the cases of the training or validation split."""
        _require_readable(split)
        environment = self._environment or standard_environment(self._engine.backend("simulator").can("replay"))
        simulator = Simulator(environment, self._dataset, split, options, self._engine, limit)
        if split == "validation":
            self._validated_on.update(simulator.dialogue_ids)
        return simulator

    @property
    def follows_corpus(self) -> bool:
        """Whether the corpus's turns are like those of episodes. If not, only whole episodes can validate a policy."""
        return self.has_references and (not self._environment or self._environment.is_standard)

    @cached_property
    def _reader(self) -> StrategyReader | None:
        return strategy_reader(self._dataset)

    def present(self, turn: Turn, role: str) -> Turn:
        """The turn as the method would get it: its background withheld if the run says so, and fitted."""
        return self.model(role, turn.id).fit(self._dataset.for_method(turn))

    def has_weights(self, role: str) -> bool:
        """Whether the run fills this role with a model that can be trained."""
        return role in self.roles and self._engine.backend(role).can("weights")

    def begin_with(self, role: str, weights: Path) -> None:
        """From now on the role's frozen model is this saved fork of it, and further forks carry on from there."""
        before = self._engine.backend(role)
        after = before.with_trained(weights)
        after.prompt_format = before.prompt_format
        self._engine.replace(role, after)
        self.begun_with[role] = weights

    def network(self, role: str) -> "Network":
        """The frozen model of a role. Fork it to train it."""
        self._networks.add(role)
        with naming_role(role):
            return cast("Network", self._engine.backend(role).network())

    def encoder(self, role: str) -> "Encoder":
        """A new trainable copy of a role's text encoder."""
        self._networks.add(role)
        with naming_role(role):
            return cast("Encoder", self._engine.backend(role).encoder())

    def server(self, role: str) -> "RolloutServer":
        """A role's vLLM, which samples under whatever adapter it is given."""
        with naming_role(role):
            return cast("RolloutServer", self._engine.backend(role).rollouts())

    def model(self, role: str, scope: str) -> Model:
        """A frozen model, called through the cache. Its samples are seeded by `scope`, such as a turn's id."""
        return Model(self._engine, role, Trace(scope))

    async def release(self, role: str) -> None:
        """Free a frozen model that has done its work."""
        await self._engine.backend(role).close()

    def steps(
        self, total: int, done: int = 0, *, phase: str = "", tensorboard: bool = False, wandb: bool = False
    ) -> AbstractContextManager[Log]:
        """Show a progress bar, and give a function that logs each step. Lines past `done` are dropped.

        A `phase` before the main one gets a log of its own.
        """
        if not is_main_process():
            return nullcontext(lambda step, record: None)
        return training_log(self.checkpoint.parent, total, done, phase, tensorboard, wandb, self._keep_formats)

    def _keep_formats(self) -> None:
        """A note on how a model met its forms must outlast a kill, after which that model may not be called again."""
        if self._engine.formats:
            write_file(self.checkpoint.parent / FORMATS, _Formats(counts=self._engine.formats))

    def _recall_formats(self) -> None:
        if (path := self.checkpoint.parent / FORMATS).exists():
            for role, counts in read_file(path, _Formats).counts.items():
                self._engine.formats[role].update(counts)

    def warn(self, message: str) -> None:
        """Tell the user now, once."""
        if message not in self._warned:
            self._warned.add(message)
            console.warn(message)

    def note(self, message: str) -> None:
        """Add a sentence that is shown beside every result from this checkpoint."""
        self._notes.append(message)


def _require_readable(split: str) -> None:
    if split not in ("train", "validation"):
        raise TrainingError(f"A trainer may read the train and validation splits, not '{split}'.")


TrainerFunction = TypeVar("TrainerFunction", bound=Callable[[Training], Awaitable[None]])
Around = Callable[[Training], AbstractContextManager[object]]


@dataclass(frozen=True)
class TrainerSpec(Plugin):
    train: Callable[[Training], Awaitable[None]]
    roles: Mapping[str, Role]
    presets: Presets
    budget: Callable[[Any], str] | None
    demand: Callable[[Training], Demand] | None = None
    distributed: bool = False
    starts_from: Sequence[str] = ()
    around: Around = nullcontext

    def can_start_from(self, method: str) -> bool:
        return method in self.starts_from or ANY_METHOD in self.starts_from


TRAINERS: Registry[TrainerSpec] = Registry("trainer", "harness.trainers")


def trainer(
    name: str,
    *,
    options: type[Options] = Options,
    roles: Mapping[str, Role] | None = None,
    presets: Presets | None = None,
    budget: Callable[[Any], str] | None = None,
    demand: Callable[[Training], Demand] | None = None,
    distributed: bool = False,
    starts_from: str | Sequence[str] | None = None,
    around: Around = nullcontext,
) -> Callable[[TrainerFunction], TrainerFunction]:
    """Register a coroutine that writes a checkpoint.

    `roles` are the models that only training needs. `budget` says, from the options, how much work it is.
    `demand` gives `--dry-run` its calls and memory. Only a `distributed` trainer may run under a launcher.
    With `starts_from`, the trainer's option `start` may name a checkpoint of that method, or of one of those.
    The coroutine runs within `around(training)`.
    """
    require_name(name, "trainer")
    starts = (starts_from,) if isinstance(starts_from, str) else tuple(starts_from or ())

    def register(train: TrainerFunction) -> TrainerFunction:
        require_coroutine(train, f"trainer '{name}'")
        spec = TrainerSpec(
            name, options, train, roles or {}, presets or {}, budget, demand, distributed, starts, around
        )
        TRAINERS.add(spec, train)
        return train

    return register
