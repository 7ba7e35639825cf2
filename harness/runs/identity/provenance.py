"""What a reader should know about a run's data, models and training."""

from collections.abc import Collection, Iterable, Sequence
from math import inf

from harness.core.language import is_english, language_name
from harness.core.options import flatten
from harness.core.records import Example
from harness.data.corpus import all_turn_hashes, dialogue_hash, seen_positions
from harness.data.dataset import Dataset
from harness.engine.backend import Backend
from harness.runs.resolve.checkpoint import Checkpoint, Manifest
from harness.runs.resolve.profiles import QUICK_CAVEAT
from harness.runs.results.schema import Provenance, Settings

LANGUAGE_NOTE = (
    "The replies are in {language}, but the built-in prompts and RAG's default retriever are English. "
    "The constant floor is the training split's commonest reply, and is left out without that split."
)
SIMULATED_NOTE = "{user} played the user. Rounds and return depend on its patience, and may reward wordiness."
REPLAYED_NOTE = (
    "The corpus's user turns were replayed, so the user did not react, and rounds say nothing of the method."
)
OTHER_POLICY_NOTE = (
    "The checkpoint was trained without method.{key}={value}, so the notes on its training are about another policy."
)
SEEN, VALIDATED = "seen_in_training", "seen_in_validation"


def provenance(
    settings: Settings,
    dataset: Dataset | None,
    examples: Sequence[Example],
    checkpoint: Checkpoint | None = None,
    backends: Iterable[Backend] = (),
) -> Provenance:
    found = Provenance(notes=list(dict.fromkeys(backend.caveat for backend in backends if backend.caveat)))
    turns = settings.turns
    is_quick = (settings.profile == "quick" and "responder" in settings.models) or (
        checkpoint is not None and checkpoint.manifest.profile == "quick"
    )
    if is_quick:
        found.flags.append("quick")
        found.notes.append(QUICK_CAVEAT)
    if turns.count < turns.available:
        found.flags.append("subset")
        found.notes.append(
            f"These are {turns.count:,} of the {turns.available:,} {settings.unit} in the {settings.split} split."
        )
    if settings.is_simulated and not settings.environment:
        user = settings.models["simulator"]
        found.notes.append(REPLAYED_NOTE if user.backend == "replay" else SIMULATED_NOTE.format(user=user.name))
    if dataset and dataset.corpus.caveat:
        found.notes.append(dataset.corpus.caveat)
    if not is_english(language := settings.task.language):
        found.notes.append(LANGUAGE_NOTE.format(language=language_name(language)))
    for role, model in settings.models.items():
        if unsent := [name for name in model.left_out if _would_apply(name, role, settings)]:
            found.notes.append(f"The {role}'s own defaults applied, since it was not sent: {', '.join(unsent)}.")
    if checkpoint and dataset:
        _add_training(found, checkpoint.manifest, settings, dataset, examples)
    if dataset and dataset.given_to_method and SEEN not in found.flags:
        train = dataset.dialogues("train")
        seen = _count_seen(settings, dataset, examples, set(map(dialogue_hash, train)), all_turn_hashes(train))
        _add_seen(found, SEEN, "are in the training split, which the method read", seen, settings)
    return found


def _would_apply(setting: str, role: str, settings: Settings) -> bool:
    """Judges are asked for greedy answers, and the engine applies stop strings itself."""
    decoding = settings.decoding.model_dump() if settings.decoding else {}
    samples = role == "responder" and decoding.get("temperature", 0) > 0
    return setting == "temperature" or (samples and setting != "stop" and decoding.get(setting) != 0)


def _add_training(
    found: Provenance, manifest: Manifest, settings: Settings, dataset: Dataset, examples: Sequence[Example]
) -> None:
    found.reward, found.earlier_rewards = manifest.reward, manifest.earlier_rewards
    found.notes += manifest.notes
    for flag, dialogues, turns, how in (
        (SEEN, manifest.dialogues, manifest.turns, "were in the training data"),
        (VALIDATED, manifest.validation_dialogues, manifest.validation_turns, "helped to choose the checkpoint"),
    ):
        seen = _count_seen(settings, dataset, examples, set(dialogues), dataset.known_turns(dialogues, turns))
        _add_seen(found, flag, how, seen, settings)
    if manifest.task != dataset.name:
        other = "" if manifest.strategies == settings.strategies else ", with other strategies"
        found.notes.append(f"The checkpoint was trained on {manifest.task}{other}.")
    now = flatten(settings.model_dump(include={"task", "decoding"}))
    for key, value in manifest.protocol.items():
        if now.get(key) != value:
            found.notes.append(f"The checkpoint was trained with {key}={value}.")
    trained = flatten(manifest.method_options)
    for key, value in flatten(settings.method.model_dump(exclude={"name"})).items():
        if trained.get(key) != value:
            found.notes.append(OTHER_POLICY_NOTE.format(key=key, value=value))


def _count_seen(
    settings: Settings,
    dataset: Dataset,
    examples: Sequence[Example],
    dialogues: Collection[str],
    turns: Collection[str],
) -> int:
    """A simulated conversation counts if any of its corpus dialogue was seen.

    An environment plays on from the opening by itself, so there a passage counts only if the opening holds it.
    """
    is_own = settings.is_simulated and settings.environment
    evaluated = {example.turn.dialogue: len(example.turn.history) if is_own else inf for example in examples}
    seen = {
        each.id if settings.is_simulated else f"{each.id}:{at}"
        for each in dataset.dialogues(str(settings.split))
        if each.id in evaluated
        for at in seen_positions(each, dialogues, turns)
        if at < max(1, evaluated[each.id])
    }
    return sum((each.turn.dialogue if settings.is_simulated else each.turn.id) in seen for each in examples)


def _add_seen(found: Provenance, flag: str, how: str, count: int, settings: Settings) -> None:
    if count:
        found.flags.append(flag)
        found.notes.append(f"{count:,} of the {settings.turns.count:,} evaluated {settings.unit} {how}.")
