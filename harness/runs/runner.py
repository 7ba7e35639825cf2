"""A run from start to end: check, train, generate, score."""

import gc
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.core import console
from harness.core.errors import ConfigError
from harness.core.hashing import digest
from harness.core.launch import is_main_process, process_count
from harness.core.storage import write_file
from harness.data.dataset import Dataset
from harness.engine.concurrency import run_blocking
from harness.engine.context import RESPONDER
from harness.engine.engine import Engine
from harness.engine.served import same_weights
from harness.runs.conversations import evaluated, prepare_player, simulate_floors
from harness.runs.estimate import Expected, TrainingNeeds, declared_demand, estimate_training, estimate_work
from harness.runs.generation import Player, answer_with_floors, generate
from harness.runs.identity.code import has_reward_from_a_notebook, is_from_a_notebook, plugin_files, used_sources
from harness.runs.identity.inputs import Stage, read_for_replies, recording_inputs
from harness.runs.identity.placing import find_folder
from harness.runs.identity.provenance import provenance
from harness.runs.identity.recording import announce, describe_run, trained_twin
from harness.runs.identity.versions import answering_backends, find_version
from harness.runs.resolve.checkpoint import Checkpoint
from harness.runs.resolve.models import check_backends
from harness.runs.resolve.plan import Plan
from harness.runs.results.schema import Result
from harness.runs.scoring import Panel, score_folder
from harness.runs.together import all_together
from harness.runs.training import train, training_simulator

MIN_PROMPT_TOKENS = 32


@dataclass(frozen=True)
class Places:
    data_dir: Path | None = None
    out: Path | None = None
    use_cache: bool = True
    runs: Path = Path("runs")
    """Where a run without `out` gets its folder."""


class Run:
    """Creating one checks all that is cheap to check and prints the plan. It writes nothing.

    It loads no model either, unless a method from a notebook or a script has to be asked again.
    """

    def __init__(self, plan: Plan, places: Places) -> None:
        self._plan = plan
        self._use_cache = places.use_cache
        if process_count() > 1 and not (plan.trainer and plan.trainer.distributed):
            raise ConfigError(
                f"This run of '{plan.method.name}' has no training to share. Start it without a launcher."
            )
        self._dataset = Dataset.load(plan.task, plan.task_options, places.data_dir)
        selection = plan.selection
        self._examples, available = evaluated(self._dataset, selection.split, selection.limit, plan.environment)
        if plan.trainer:
            self._dataset.require_training_splits()
            training_simulator(plan, self._dataset, Engine({}))  # an environment may refuse the cases or settings
        check_backends(plan.backends)
        self._require_room()
        self._require_trainable()
        for checkpoint in filter(None, (plan.checkpoint, plan.start)):
            checkpoint.apply(plan.backends)
        self.config = describe_run(plan, self._dataset, self._examples, available)
        settings, plugins = self.config.settings, plugin_files(plan)
        if settings.code and settings.code.version:
            beside = places.out.parent if places.out else places.runs
            asking = find_version(plan, self._dataset, self._examples, settings, beside, places.use_cache)
            settings.code.version = run_blocking(asking)
        self.folder = find_folder(settings, plugins, places.out, places.runs)
        self._demand = declared_demand(self._plan, self._dataset, self.folder.path)
        announce(plan, self.config, self.folder.path)
        if plan.trainer and (twin := trained_twin(settings, self.folder.path, plugins)):
            console.say(f"{twin} was trained with these settings. To skip training, pass --checkpoint {twin}")

    async def estimate(self) -> dict[str, Expected]:
        return await estimate_work(self._plan, self._dataset, self._examples)

    def estimate_training(self) -> TrainingNeeds | None:
        return estimate_training(self._plan, self._dataset, self._demand) if self._demand else None

    async def train(self) -> Checkpoint:
        with self._claim():
            async with self._same_weights():
                await self._train()
        return Checkpoint.open(self.folder.path)

    async def finish(self) -> Result:
        """Do whatever the folder still lacks. Under a launcher all processes train, and the first evaluates."""
        keeps_its_name = self.folder.metrics_file.exists() and self.folder.config().name == self.config.name
        # A finished run is only read, so its folder may be read-only.
        with nullcontext() if keeps_its_name and self._finished_result() else self._claim():
            async with self._same_weights():
                if result := self._finished_result():
                    console.say("This run is already finished.")
                    return result
                if self._plan.trainer:
                    await self._train()
                    gc.collect()  # free the trained weights now: evaluation loads them from the checkpoint
                if is_main_process():
                    result = await self._evaluate()
        return result or self.folder.finished()

    def _same_weights(self) -> AbstractAsyncContextManager[None]:
        plan = self._plan
        backends = plan.checkpoint.apply(plan.backends) if plan.checkpoint else plan.backends
        return same_weights(self.folder.servers_file, backends)

    @contextmanager
    def _claim(self) -> Iterator[None]:
        with self.folder.claim(self.config) if is_main_process() else nullcontext(), all_together():
            yield

    def _recording(self, stage: Stage) -> AbstractContextManager[None]:
        if not (is_main_process() and used_sources(self._plan)):
            return nullcontext()
        return recording_inputs(self.folder, stage, self._plan)

    async def _train(self) -> None:
        with self._recording("replies"):
            await train(self._plan, self._dataset, self.folder.path, self._use_cache, self._training_code)

    def _training_code(self) -> str:
        """A checkpoint keeps this, so that those of different code are never taken for seeds."""
        code = self.config.settings.code
        return digest([code and code.model_dump(exclude={"scoring", "read"}), read_for_replies(self.folder)])

    def _finished_result(self) -> Result | None:
        scorers, judges = self._plan.scorers, self._plan.backends_for(*self._plan.scorers)
        if any(map(is_from_a_notebook, scorers)) or has_reward_from_a_notebook(judges.values()):
            return None  # a notebook's scorer or judge may rest on another cell, so it is asked again
        result = self.folder.result()
        scored = {part for name in result.metrics for part in (name, name.rpartition("/")[0])} if result else ()
        return result if all(scorer.name in scored for scorer in scorers) else None

    async def _evaluate(self) -> Result:
        plan, checkpoint = self._plan, self._plan.checkpoint
        if plan.trainer:
            checkpoint = Checkpoint.open(self.folder.path)
            self.config.provenance = provenance(
                self.config.settings, self._dataset, self._examples, checkpoint, plan.backends.values()
            )
            write_file(self.folder.config_file, self.config)
        with self._recording("replies"):
            await self._generate(checkpoint)
        if read := read_for_replies(self.folder):
            config = self.folder.config()
            assert config.settings.code
            config.settings.code.read = read
            write_file(self.folder.config_file, config)
        panel = Panel(plan.scorers, plan.score_options, plan.backends_for(*plan.scorers), self._use_cache)
        with self._recording("scores"):
            return await score_folder(self.folder, panel)

    async def _generate(self, checkpoint: Checkpoint | None) -> None:
        plan = self._plan
        dataset, simulated = self._dataset, plan.task_options.simulate
        async with Engine(
            answering_backends(plan, checkpoint), plan.decoding, plan.selection.seed, self._use_cache
        ) as engine:
            weights = checkpoint.folder if checkpoint else None

            async def prepare() -> Player:
                player = await prepare_player(plan, engine, dataset, weights)
                if dataset.given_to_method:  # only now is it known that the method reads the training split
                    config = self.folder.config()
                    config.provenance = provenance(
                        self.config.settings, dataset, self._examples, checkpoint, plan.backends.values()
                    )
                    write_file(self.folder.config_file, config)
                return player

            await generate(prepare, self._examples, self.folder.samples_file, simulated)
            if simulated:
                floors = await simulate_floors(plan, engine, dataset, self._examples, self.folder)
            else:
                floors = await answer_with_floors(self._examples, dataset)
        write_file(self.folder.floors_file, floors)
        if notes := engine.notes():
            config = self.folder.config()
            config.provenance.notes = list(dict.fromkeys([*config.provenance.notes, *notes]))
            write_file(self.folder.config_file, config)
        for role, used in engine.usage.items():
            console.say(
                f"{role}: {used.calls:,} model calls ({used.prompt_tokens:,} tokens in, "
                f"{used.completion_tokens:,} out), {used.cached:,} from the cache"
            )

    def _require_trainable(self) -> None:
        plan = self._plan
        for role, declared in plan.method.roles.items() if plan.trainer else ():
            if "weights" in declared.needs and not plan.backends[role].can("weights"):
                raise ConfigError(f"{plan.backends[role].label} thinks before it replies, so it cannot be trained.")
            if "weights" in declared.needs and process_count() > 1:
                from harness.nn.hardware import require_own_device

                require_own_device(getattr(plan.backends[role].options, "device", "auto"))

    def _require_room(self) -> None:
        responder, budget = self._plan.backends.get(RESPONDER), self._plan.decoding.max_tokens
        if responder and responder.context_window - budget < MIN_PROMPT_TOKENS:
            raise ConfigError(
                f"decoding.max_tokens={budget} leaves no room for a prompt in the "
                f"{responder.context_window}-token window of {responder.label}."
            )
