"""What a reader should know about a run's data, models and training."""

from collections.abc import Iterable, Sequence

from harness.config.options import flatten
from harness.config.profiles import QUICK_CAVEAT
from harness.data.corpus import dialogue_hash
from harness.data.dataset import Dataset
from harness.engine.backend import Backend
from harness.language import is_english, language_name
from harness.planning.checkpoint import Checkpoint, Manifest
from harness.records import Example
from harness.results.schema import Provenance, Settings

LANGUAGE_NOTE = (
    "The replies are in {language}, but the built-in prompts and RAG's default retriever are English. "
    "The constant floor is the training split's commonest reply, and is left out without that split."
)
SIMULATED_NOTE = "{user} played the user. Rounds and return depend on its patience, and may reward wordiness."
REPLAYED_NOTE = (
    "The corpus's user turns were replayed, so the user did not react, and rounds say nothing of the method."
)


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
    if settings.is_simulated:
        user = settings.models["simulator"]
        found.notes.append(REPLAYED_NOTE if user["backend"] == "replay" else SIMULATED_NOTE.format(user=user["name"]))
    if dataset and dataset.corpus.caveat:
        found.notes.append(dataset.corpus.caveat)
    if not is_english(language := settings.task.get("language")):
        found.notes.append(LANGUAGE_NOTE.format(language=language_name(language)))
    for role, model in settings.models.items():
        if unsent := [name for name in model.get("left_out", ()) if _would_apply(name, role, settings)]:
            found.notes.append(f"The {role}'s own defaults applied, since it was not sent: {', '.join(unsent)}.")
    if checkpoint and dataset:
        _add_training(found, checkpoint.manifest, settings, dataset, examples)
    return found


def _would_apply(setting: str, role: str, settings: Settings) -> bool:
    """Judges are asked for greedy answers, and the engine applies stop strings itself."""
    decoding = settings.decoding or {}
    samples = role == "responder" and decoding.get("temperature", 0) > 0
    return setting == "temperature" or (samples and setting != "stop" and decoding.get(setting) != 0)


def _add_training(
    found: Provenance, manifest: Manifest, settings: Settings, dataset: Dataset, examples: Sequence[Example]
) -> None:
    found.reward = manifest.reward
    found.notes += manifest.notes
    evaluated = {example.turn.dialogue for example in examples}
    hashes = [dialogue_hash(each) for each in dataset.dialogues(str(settings.split)) if each.id in evaluated]
    for flag, known, how in (
        ("seen_in_training", set(manifest.dialogues), "were in the training data"),
        ("seen_in_validation", set(manifest.validation_dialogues), "helped to choose the checkpoint"),
    ):
        if seen := sum(each in known for each in hashes):
            found.flags.append(flag)
            found.notes.append(f"{seen} of the {len(hashes)} evaluated dialogues {how}.")
    if manifest.task != dataset.name:
        other = "" if manifest.strategies == settings.strategies else ", with other strategies"
        found.notes.append(f"The checkpoint was trained on {manifest.task}{other}.")
    now = flatten({"task": settings.task, "decoding": settings.decoding})
    for key, value in manifest.protocol.items():
        if now.get(key) != value:
            found.notes.append(f"The checkpoint was trained with {key}={value}.")
