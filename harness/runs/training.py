"""Run a trainer, and turn what it wrote into a checkpoint."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core import console
from harness.core.errors import CallError, TrainingError, naming_role
from harness.core.hashing import file_digest
from harness.core.launch import is_main_process
from harness.core.options import dump, flatten
from harness.core.records import Example, Turn
from harness.core.settings import SimulatorOptions
from harness.core.storage import write_file
from harness.data.corpus import dialogue_hash
from harness.data.dataset import Dataset
from harness.data.overlap import all_turn_hashes
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.engine.messages import PROMPT_FORMAT
from harness.engine.requests import Sampling
from harness.environments.simulation import Simulator, require_fit
from harness.runs.resolve.checkpoint import (
    IN_RUN,
    MANIFEST,
    PROTOCOL,
    Manifest,
    TrainedModel,
    base_identity,
    contents_digest,
    require_whole_weights,
)
from harness.runs.resolve.plan import Plan
from harness.runs.results.folder import RunFolder
from harness.runs.together import wait_for_all
from harness.runs.training_log import Log, training_log

if TYPE_CHECKING:
    from harness.backends.vllm_rollouts import RolloutServer
    from harness.nn import Encoder, Network

VALIDATION_TURNS_PER_DIALOGUE = 4
REPLAY_NOTE = "Training replayed the corpus's user turns, so the user did not react to the replies."


class Training:
    """What a trainer works with. Weights saved under `checkpoint / ROLE` are loaded for that role."""

    def __init__(self, plan: Plan, dataset: Dataset, engine: Engine, checkpoint: Path) -> None:
        self._dataset = dataset
        self._engine = engine
        self._warned: set[str] = set()
        self._notes: list[str] = []
        self._validated_on: set[str] = set()
        self._networks: set[str] = set()
        self.options: Any = plan.train_options
        self.method_options: Any = plan.method_options
        self.seed = plan.work.seed
        self.strategies = dataset.corpus.strategies
        self.checkpoint = checkpoint
        self.roles = frozenset(plan.backends_for(plan.method, *([plan.trainer] if plan.trainer else [])))
        """The roles that this run fills."""
        self.start = plan.start.folder if plan.start else None
        """The folder of the checkpoint that `train.start` names."""
        decoding = plan.decoding
        self.sampling = Sampling(decoding.max_tokens, decoding.temperature, decoding.top_p, decoding.top_k or None)
        """How evaluation will decode."""

    def examples(self, split: str = "train", limit: int | None = None) -> list[Example]:
        """Turns of the training or validation split. A limit spreads them over many dialogues."""
        if split not in ("train", "validation"):
            raise TrainingError(f"A trainer may read the train and validation splits, not '{split}'.")
        examples = self._dataset.select(split, limit, VALIDATION_TURNS_PER_DIALOGUE if limit else None)
        if split == "validation":
            self._validated_on.update(example.turn.dialogue for example in examples)
        return examples

    def simulator(self, options: SimulatorOptions) -> Simulator:
        """The user's side of episodes that open as training dialogues do."""
        require_fit(self._engine.backend("simulator"), self._dataset, options)
        return Simulator(self._dataset, "train", options)

    def present(self, turn: Turn, role: str) -> Turn:
        """The turn as the method would get it: its background withheld if the run says so, and fitted."""
        return self.model(role, turn.id).fit(self._dataset.for_method(turn))

    def network(self, role: str) -> "Network":
        """The frozen base model of a role. Fork it to train it."""
        self._networks.add(role)
        with naming_role(role):
            return self._engine.backend(role).network()

    def encoder(self, role: str) -> "Encoder":
        """A new trainable copy of a role's text encoder."""
        with naming_role(role):
            return self._engine.backend(role).encoder()

    def server(self, role: str) -> "RolloutServer":
        """A role's vLLM servers, which sample under whatever adapter they are given."""
        with naming_role(role):
            return self._engine.backend(role).rollouts()

    def model(self, role: str, scope: str) -> Model:
        """A frozen model, called through the cache. Its samples are seeded by `scope`, such as a turn's id."""
        return Model(self._engine, role, Trace(scope))

    async def release(self, role: str) -> None:
        """Free a frozen model that has done its work."""
        await self._engine.backend(role).close()

    def steps(
        self, total: int, done: int = 0, *, phase: str = "", tensorboard: bool = False
    ) -> AbstractContextManager[Log]:
        """Show a progress bar, and give a function that logs each step. Lines past `done` are dropped.

        A `phase` before the main one gets a log of its own.
        """
        if not is_main_process():
            return nullcontext(lambda step, record: None)
        return training_log(self.checkpoint.parent, total, done, phase, tensorboard)

    def warn(self, message: str) -> None:
        """Tell the user now, once."""
        if message not in self._warned:
            self._warned.add(message)
            console.warn(message)

    def note(self, message: str) -> None:
        """Add a sentence that is shown beside every result from this checkpoint."""
        self._notes.append(message)


async def train(plan: Plan, dataset: Dataset, run_folder: Path, use_cache: bool, code: Callable[[], str]) -> None:
    """Train, or resume training, unless the run already holds a finished checkpoint. `code` hashes what trained it."""
    assert plan.trainer is not None
    folder = run_folder / IN_RUN
    if not (folder / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        if is_main_process():
            _set_replies_aside(RunFolder(run_folder))
        backends = plan.backends_for(plan.method, plan.trainer)
        async with Engine(backends, plan.decoding, plan.work.seed, use_cache) as engine:
            training = Training(plan, dataset, engine, folder)
            if any("replay" in backend.capabilities for backend in backends.values()):
                training.note(REPLAY_NOTE)
            trained = [role for role, declared in plan.method.roles.items() if "weights" in declared.needs]
            try:
                with naming_role(*trained):
                    await plan.trainer.train(training)
            except CallError as error:
                raise TrainingError(f"Training stopped: {error}\nRun the same command again to resume.") from error
            for note in engine.notes():
                training.note(f"In training: {note}")
            reward = engine.signature("reward") if "reward" in backends else None
        wait_for_all()
        if is_main_process():
            require_whole_weights(folder)
            write_file(folder / MANIFEST, _manifest(plan, dataset, training, reward, code()))


def _set_replies_aside(run: RunFolder) -> None:
    """Those of a deleted checkpoint must not mix with the new one's."""
    if run.samples_file.exists() and not run.metrics_file.exists():
        aside = run.samples_file.replace(run.samples_file.with_stem(f"samples-{file_digest(run.samples_file)[:8]}"))
        console.warn(f"The checkpoint that gave this run's replies is gone. They are kept in {aside}, and made anew.")


def _manifest(plan: Plan, dataset: Dataset, training: Training, reward: str | None, code: str) -> Manifest:
    models, frozen = {}, {}
    for role, backend in plan.backends_for(plan.method).items():
        if (training.checkpoint / role).is_dir():
            models[role] = TrainedModel(settings=backend.pinned(), base=base_identity(backend))
        elif role in training._networks:
            training.note(f"The trainer saved no weights for the {role}, so that is the base model as it was.")
            frozen[role] = TrainedModel(settings=backend.pinned(), base=base_identity(backend))
        elif "weights" in backend.capabilities:  # a checkpoint must never choose a paid service
            frozen[role] = TrainedModel(settings=backend.pinned(), base=None)
    earlier = plan.start.manifest if plan.start else None
    validated = [each for each in dataset.dialogues("validation") if each.id in training._validated_on]
    turns, validation_turns = all_turn_hashes(dataset.dialogues("train")), all_turn_hashes(validated)
    if earlier:
        turns |= dataset.known_turns(earlier.dialogues, earlier.turns)
        validation_turns |= dataset.known_turns(earlier.validation_dialogues, earlier.validation_turns)
    settings = flatten({"task": dump(plan.task_options), "decoding": dump(plan.decoding)})
    return Manifest(
        method=plan.method.name,
        method_options=dump(plan.method_options),
        profile=plan.profile,
        task=dataset.name,
        strategies=list(dataset.corpus.strategies),
        train=plan.describe_training() | {"seed": plan.work.seed, "code": code},
        models=models,
        frozen=frozen,
        prompt_format=PROMPT_FORMAT,
        reward=reward,
        notes=training._notes,
        dialogues=sorted({*map(dialogue_hash, dataset.dialogues("train")), *(earlier.dialogues if earlier else ())}),
        validation_dialogues=sorted(
            {*map(dialogue_hash, validated), *(earlier.validation_dialogues if earlier else ())}
        ),
        turns=sorted(turns),
        validation_turns=sorted(validation_turns),
        protocol={key: settings[key] for key in PROTOCOL},
        sha256=contents_digest(training.checkpoint),
    )
