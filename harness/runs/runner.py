"""A run from start to end: resolve, train, generate, score. Each stage hands on to the next, never back."""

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
from harness.engine.asking import RESPONDER
from harness.engine.concurrency import run_blocking
from harness.engine.engine import Engine
from harness.engine.served import same_weights
from harness.metrics.strategy_reader import strategy_reader
from harness.runs.conversations import evaluated, prepare_player, simulate_floors
from harness.runs.estimate import Expected, TrainingNeeds, declared_demand, estimate_training, estimate_work
from harness.runs.generation import Player, answer_with_floors, generate
from harness.runs.identity.code import has_reward_from_a_notebook, is_from_a_notebook, plugin_files, used_sources
from harness.runs.identity.inputs import Stage, read_by_environment, read_for_replies, recording_inputs
from harness.runs.identity.placing import find_folder, find_version
from harness.runs.identity.provenance import provenance
from harness.runs.identity.recording import announce, describe_run, trained_twin
from harness.runs.resolve.checkpoint import Checkpoint
from harness.runs.resolve.plan import Plan
from harness.runs.results.schema import Result
from harness.runs.scoring import Panel, score_folder
from harness.runs.training import all_together, train, training_simulator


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
        plan.check_models()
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
                if is_main_process():
                    await self._generate(self._checkpoint())
                    result = await self._score()
        return result or self.folder.finished()

    async def _train(self) -> None:
        with self._recording("replies"):
            await train(self._plan, self._dataset, self.folder.path, self._use_cache, self._training_code)
        gc.collect()  # free the trained weights now: generation loads them from the checkpoint

    async def _generate(self, checkpoint: Checkpoint | None) -> None:
        plan, dataset, examples, folder = self._plan, self._dataset, self._examples, self.folder
        engine = plan.engine(checkpoint, self._use_cache)

        async def prepare() -> Player:
            player = await prepare_player(plan, engine, dataset, checkpoint)
            with folder.amending() as config:  # only now is it known what the method was trained on, or has read
                config.provenance = provenance(config.settings, dataset, examples, checkpoint, plan.backends.values())
            return player

        with self._recording("replies"):
            async with engine:
                await generate(prepare, examples, folder.samples_file, plan.task_options.simulate)
                if plan.task_options.simulate:
                    floors = await simulate_floors(plan, engine, dataset, examples, folder)
                else:
                    floors = await answer_with_floors(examples, dataset)
        write_file(folder.floors_file, floors)
        with folder.amending() as config:
            assert config.settings.code
            config.settings.code.read = read_for_replies(folder)
            config.provenance.environment_files = read_by_environment(folder)
            config.provenance.notes = list(dict.fromkeys([*config.provenance.notes, *engine.notes()]))
        for role, used in engine.usage.items():
            console.say(
                f"{role}: {used.calls:,} model calls ({used.prompt_tokens:,} tokens in, "
                f"{used.completion_tokens:,} out), {used.cached:,} from the cache"
            )

    async def _score(self) -> Result:
        plan = self._plan
        judges, reader = plan.backends_for(*plan.scorers), strategy_reader(self._dataset)
        if RESPONDER in judges and (checkpoint := self._checkpoint()):
            judges |= checkpoint.apply({RESPONDER: judges[RESPONDER]})
        panel = Panel(plan.scorers, plan.score_options, judges, self._use_cache, reader)
        with self._recording("scores"):
            return await score_folder(self.folder, panel)

    def _checkpoint(self) -> Checkpoint | None:
        return Checkpoint.open(self.folder.path) if self._plan.trainer else self._plan.checkpoint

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
