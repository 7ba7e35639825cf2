"""The sentences that go beside a result, so that nobody reads more into it than it holds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from harness.backends.base import Backend
from harness.config.options import flatten
from harness.config.profiles import QUICK_CAVEAT
from harness.data.corpus import dialogue_hash
from harness.data.dataset import Dataset
from harness.data.language import is_english, language_name
from harness.engine.context import FALLBACK
from harness.records import INVALID, Example, Sample
from harness.runs.checkpoint import Checkpoint, Manifest
from harness.runs.schema import Metric, Provenance, RunConfig, Settings

COLLAPSED_SHARE = 0.9
MIN_TURNS_FOR_COLLAPSE = 20
MAX_FORMAT_FAILURES = 0.2

FLAG_NOTES = {
    "few_dialogues": "Intervals from fewer than 30 dialogues are rough.",
    "many_unscored": "A metric left over a fifth of the turns unscored, and the rest may not be typical.",
    "degenerate": "Bias is degenerate: the confusions do not link every strategy to every other.",
    "near_noise_floor": "Bias is no higher than an unbiased predictor could show on this many turns.",
    "judge_is_reward": "‡ The judge was also the training reward, so its scores favour the run that it trained.",
    "model_rated": "The rubric's scores are a model's ratings, not people's.",
    "own_planner": "This planner chose the run's strategies, so their Q is the highest by construction.",
    "order_dependent": "The judge's verdict changed with the order on over half the pairs, so its ties say little.",
    "unbeaten": "Some systems never lost to or tied with the others, so the ratings give an order but no distances.",
    "english_only": "The judge reads only English, so satisfaction is not scored. Name a chat model with --judge.",
}
LANGUAGE_NOTE = (
    "The replies are in {language}, but the built-in prompts and RAG's default retriever are English. "
    "The constant floor is the training split's commonest reply, and is left out without that split."
)
SIMULATED_NOTE = "{user} played the user. Rounds and return depend on its patience, and may reward wordiness."
REPLAYED_NOTE = (
    "The corpus's user turns were replayed, so the user did not react, and rounds say nothing of the method."
)
SILENCE_NOTE = "The simulator wrote nothing in {count} conversations, which are unscored."
CAP_NOTE = "Over half the conversations ran into the cap, so rounds measure the cap more than the method."
LOCAL_NOTE = (
    "The local judge combines small English models, with constants calibrated on ESConv's training split. "
    "Its scores are not comparable with those of the rubric."
)


def provenance(
    settings: Settings,
    dataset: Dataset | None,
    examples: Sequence[Example],
    checkpoint: Checkpoint | None = None,
    backends: Iterable[Backend] = (),
) -> Provenance:
    """What is known about a run's data and training before it is scored."""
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


def run_flags(config: RunConfig, judges: Iterable[str] = ()) -> list[str]:
    """The flags of any score of this run. `judges` are the signatures of the models that gave it."""
    return [*config.provenance.flags, *reward_flags(config.provenance.reward, judges)]


def reward_flags(reward: str | None, judges: Iterable[str]) -> list[str]:
    return ["judge_is_reward"] if reward and _model_name(reward) in map(_model_name, judges) else []


def _model_name(signature: str) -> str:
    """The same weights share a taste, whatever their back end, address or precision."""
    label = signature.rpartition("#")[0].partition("@")[0]
    return label.split(":", 1)[-1].rpartition("/")[2].lower()


def flag_notes(metrics: Iterable[Metric]) -> list[str]:
    flags = {flag for metric in metrics for flag in metric.flags}
    return [note for flag, note in FLAG_NOTES.items() if flag in flags]


def caveats(config: RunConfig, samples: Sequence[Sample], metrics: Mapping[str, Metric]) -> list[str]:
    notes = [*config.provenance.notes, *flag_notes(metrics.values())]
    if silent := sum(sample.ending == "silence" for sample in samples):
        notes.append(SILENCE_NOTE.format(count=silent))
    endings = [sample.ending for sample in samples if sample.ending]
    if 2 * endings.count("cap") > len(endings):
        notes.append(CAP_NOTE)
    judges = [
        str(config.provenance.reward),
        *(metric.signature.removeprefix("judge:") for metric in metrics.values() if metric.value is not None),
    ]
    if any(judge.startswith("local#") for judge in judges):
        notes.append(LOCAL_NOTE)
    strategies = Counter(sample.strategy for sample in samples)
    strategy, count = strategies.most_common(1)[0]
    collapsed = len(samples) >= MIN_TURNS_FOR_COLLAPSE and count >= COLLAPSED_SHARE * len(samples)
    if collapsed and strategy not in (None, INVALID) and "responder" in config.settings.models:
        notes.append(f"The method chose one strategy, {strategy}, on {count} of {len(samples)} turns.")
    fallbacks = sum(FALLBACK in sample.flags for sample in samples)
    if fallbacks > MAX_FORMAT_FAILURES * len(samples) and "responder" in config.settings.models:
        notes.append(
            "Over a fifth of the turns fell back, so the scores partly measure how well the format was followed."
        )
    return notes
