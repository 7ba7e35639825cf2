"""Run a trainer, with a launcher's processes in step, and turn what it wrote into a checkpoint."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from harness.core import console
from harness.core.errors import CallError, TrainingError, naming_role
from harness.core.hashing import file_digest
from harness.core.launch import is_main_process, process_count
from harness.core.options import dump, flatten
from harness.core.records import ASSESSOR
from harness.core.settings import SimulatorOptions
from harness.core.storage import write_file
from harness.data.corpus import all_turn_hashes, dialogue_hash
from harness.data.dataset import Dataset
from harness.engine.engine import Engine
from harness.engine.filling import format_notes
from harness.engine.messages import PROMPT_FORMAT
from harness.environments.environment import Environment
from harness.environments.simulator import Simulator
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
from harness.runs.trainer import Training
from harness.runs.training_log import log_in_to_wandb

REPLAY_NOTE = "Training replayed the corpus's user turns, so the user did not react to the replies."
ASSESSOR_NOTE = (
    "It learned from the verdicts of {assessor}, which may favour it. Confirm a gain under another assessor."
)


def training_for(plan: Plan, dataset: Dataset, engine: Engine, folder: Path) -> Training:
    start, name = (plan.start.folder, plan.start.name) if plan.start else (None, "")
    return Training(dataset, engine, folder, plan.train_options, plan.method_options, start, _trained_in(plan), name)


def training_simulator(plan: Plan, dataset: Dataset, engine: Engine) -> Simulator | None:
    """What the trainer will play against, if it plays episodes."""
    options = getattr(plan.train_options, "simulator", SimulatorOptions())
    environment = _trained_in(plan)
    return Simulator(environment, dataset, "train", options, engine) if environment else None


def _trained_in(plan: Plan) -> Environment | None:
    return plan.environment if plan.trains_in_environment else None


def _describe(plan: Plan) -> dict[str, Any]:
    """For the manifest, so that checkpoints from different environments are never taken for seeds."""
    if not (environment := _trained_in(plan)) or environment.is_standard:
        return {}
    cast = {role: backend.label for role, backend in plan.backends_for(environment.spec).items()}
    played = {"models": cast, "protocol": plan.task_options.protocol}
    known = {key: value for key, value in played.items() if value}
    return {"environment": {"name": environment.spec.name, **known, **dump(environment.options)}}


async def train(plan: Plan, dataset: Dataset, run_folder: Path, use_cache: bool, code: Callable[[], str]) -> None:
    """Train, or resume training, unless the run already holds a finished checkpoint. `code` hashes what trained it."""
    assert plan.trainer is not None
    folder = run_folder / IN_RUN
    if not (folder / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        if is_main_process():
            if getattr(plan.train_options, "wandb", False):
                log_in_to_wandb()
            _set_replies_aside(RunFolder(run_folder))
        backends = plan.backends_for(plan.method, plan.trainer)
        async with Engine(backends, plan.decoding, plan.selection.seed, use_cache) as engine:
            training = training_for(plan, dataset, engine, folder)
            training._recall_formats()
            if any("replay" in backend.capabilities for backend in backends.values()):
                training.note(REPLAY_NOTE)
            trained = [role for role, declared in plan.method.roles.items() if "weights" in declared.needs]
            try:
                with naming_role(*trained), plan.trainer.around(training):
                    await engine.close_replaced()
                    await plan.trainer.train(training)
            except CallError as error:
                raise TrainingError(f"Training stopped: {error}\nRun the same command again to resume.") from error
            for note in [*engine.notes(), *format_notes(engine.formats)]:
                training.note(f"In training: {note}")
            reward = engine.signature("reward") if "reward" in backends else None
            if (environment := _trained_in(plan)) and not environment.is_standard:
                training.note(f"The checkpoint was trained in the environment {environment.spec.name}.")
                was_paid = not reward and dump(plan.train_options).get("iterations") != 0
                if was_paid and ASSESSOR in environment.spec.roles:
                    training.note(ASSESSOR_NOTE.format(assessor=backends[ASSESSOR].label))
                reward = reward or f"environment:{environment.spec.name}"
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
    inherited = [note for note in earlier.notes if note not in training._notes] if earlier else []
    settings = flatten({"task": dump(plan.task_options), "decoding": dump(plan.decoding)})
    return Manifest(
        method=plan.method.name,
        method_options=dump(plan.method_options),
        profile=plan.profile,
        task=dataset.name,
        strategies=list(dataset.corpus.strategies),
        train=plan.describe_training() | _describe(plan) | {"seed": plan.selection.seed, "code": code},
        models=models,
        frozen=frozen,
        prompt_format=earlier.prompt_format if earlier else PROMPT_FORMAT,
        reward=reward,
        earlier_rewards=_rewards_behind(earlier) if earlier else [],
        notes=[*training._notes, *(f"Of its start: {note}" for note in inherited)],
        dialogues=sorted({*map(dialogue_hash, dataset.dialogues("train")), *(earlier.dialogues if earlier else ())}),
        validation_dialogues=sorted(
            {*map(dialogue_hash, validated), *(earlier.validation_dialogues if earlier else ())}
        ),
        turns=sorted(turns),
        validation_turns=sorted(validation_turns),
        protocol={key: settings[key] for key in PROTOCOL},
        sha256=contents_digest(training.checkpoint),
    )


def _rewards_behind(manifest: Manifest) -> list[str]:
    was_paid = manifest.reward and manifest.train.get("iterations") != 0
    return [*manifest.earlier_rewards, *([str(manifest.reward)] if was_paid else [])]


def all_together() -> AbstractContextManager[None]:
    """A single process does not import torch for this."""
    if process_count() == 1:
        return nullcontext()

    from harness.nn.team import in_step

    return in_step()


def wait_for_all() -> None:
    if process_count() > 1:
        from harness.nn import Team

        Team().wait()
