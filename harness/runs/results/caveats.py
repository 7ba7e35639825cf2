"""The sentences that go beside a result, so that nobody reads more into it than it holds."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.core.records import INVALID, SUCCESS, Sample
from harness.environments._goal_driven import VERDICTS
from harness.environments._verdicts import UNREADABLE
from harness.runs.results.schema import Metric, RunConfig

COLLAPSED_SHARE = 0.9
MIN_TURNS_FOR_COLLAPSE = 20
ABOUT_AS_OFTEN = 10  # points of success

FLAG_NOTES = {
    "few_dialogues": "Intervals from fewer than 30 dialogues are rough.",
    "format_failures": "§ The score rests on format failures in over a fifth of its turns, so it partly measures how "
    "well the format was followed, and takes no rank.",
    "many_unscored": "§ A metric left over a fifth of the turns unscored, and the rest may not be typical. "
    "A score so marked takes no rank.",
    "judge_refused": "The judge refused many turns, which are unscored. Name another judge.",
    "judge_still_thinking": "The judge was still thinking at its token limit on many turns. "
    "Lower its reasoning_effort, or name another judge.",
    "judge_unreadable": "The judge often did not write its grades as asked. Name a stronger judge.",
    "judge_too_long": "Many prompts did not fit the judge's window.",
    "judge_no_probabilities": "The judge sent no probabilities for many replies, which are unscored.",
    "judge_no_value": "The judge gave None, NaN or an infinity for many replies, which are unscored.",
    "judge_cut_history": "Some histories did not fit the judge's window, so it read only their end, and the reply.",
    "own_sampling": "The judge rejected greedy decoding, so it sampled by its own defaults.",
    "degenerate": "Bias is degenerate: the confusions do not link every strategy to every other.",
    "near_noise_floor": "Chance alone could give this much bias on so few turns, so it shows no preference.",
    "judge_is_reward": "‡ The judge was also the training reward, so its scores favour the run that it trained. "
    "They take no rank.",
    "recomputed": "Scores that were stored under an earlier definition of a metric are recomputed from the samples.",
    "model_rated": "The rubric's scores are a model's ratings, not people's.",
    "own_planner": "This planner chose the run's strategies, so their Q is the highest by construction.",
    "order_dependent": "The judge's verdict changed with the order on over half the pairs, so its ties say little.",
    "unbeaten": "Some systems never lost to or tied with the others, so the ratings give an order but no distances.",
    "english_only": "The judge reads only English, so satisfaction is not scored. Name a chat model with --judge.",
}
SILENCE_NOTE = "The simulator wrote nothing in {count} conversations, which are unscored."
CRITIC_NOTE = (
    "{count} of the critic's {total} answers could not be read. It ends a conversation only where most of a turn's can."
)
VERDICTS_NOTE = (
    "{count} of the assessor's {total} verdicts could not be read, and were left out. "
    "A conversation without any that could is unscored."
)
UNSAID_NOTE = "In {count} turns, the assessor found a deal at a price that neither side wrote. Read those."
NOTHING_APART_NOTE = (
    "This assessor tells nothing apart here: the floor '{floor}', which calls no model, succeeds in {floor_rate:.0f}% "
    "of the cases, and {who} in {rate:.0f}%. Check the assessor with `harness probe --assessor MODEL`."
)
CAP_NOTE = "Over half the conversations ran into the cap, so rounds measure the cap more than the method."
LOCAL_NOTE = (
    "The local judge combines small English models, with constants calibrated on the training splits of ESConv and "
    "EmpatheticDialogues. Its scores are not comparable with those of the rubric."
)
WARM_START = "Training began with a warm start"
CHOICE_NOTE = "The weights are from {unit} {step} of {total}, {how}."
_CHOICE = re.compile(r"The weights are from \w+ (\d+) of \d+")
_ON_LEARNING = re.compile(r"Training (beat|fell|did not|cannot|could not)|The (policy has|reward rose)")
_ON_TRAINING = re.compile(rf"{_ON_LEARNING.pattern}|Training (began|moved)|The weights|No iteration")


class TrainingOutcome(NamedTuple):
    chosen_step: int | None
    notes: list[str]


def training_outcome(notes: Sequence[str]) -> TrainingOutcome:
    """Which step was kept, and whether it learned. Only its notes say so in a run that is shared without weights."""
    steps = [int(found[1]) for note in notes if (found := _CHOICE.match(note))]
    return TrainingOutcome(steps[-1] if steps else None, [note for note in notes if _ON_TRAINING.match(note)])


def learning_notes(notes: Sequence[str]) -> list[str]:
    """The verdict on training, and the warnings about what it learned."""
    return [note for note in notes if _ON_LEARNING.match(note)]


def run_flags(config: RunConfig, judges: Iterable[str] = ()) -> list[str]:
    """The flags of any score of this run. `judges` are the signatures of the models that gave it."""
    rewards, judges = [config.provenance.reward, *config.provenance.earlier_rewards], list(judges)
    return [*config.provenance.flags, *{flag for reward in rewards for flag in reward_flags(reward, judges)}]


def reward_flags(reward: str | None, judges: Iterable[str]) -> list[str]:
    return ["judge_is_reward"] if reward and _model_name(reward) in map(_model_name, judges) else []


def _model_name(signature: str) -> str:
    """The same weights share a taste, whatever their back end, address or precision."""
    label = signature.rpartition("#")[0].partition("@")[0]
    return label.split(":", 1)[-1].rpartition("/")[2].lower()


def notes_by_flag(metrics: Iterable[Metric]) -> dict[str, str]:
    flags = {flag for metric in metrics for flag in metric.flags}
    return {flag: note for flag, note in FLAG_NOTES.items() if flag in flags}


def flag_notes(metrics: Iterable[Metric]) -> list[str]:
    return list(notes_by_flag(metrics).values())


def caveats(config: RunConfig, samples: Sequence[Sample], metrics: Mapping[str, Metric]) -> list[str]:
    notes = [*config.provenance.notes, *flag_notes(metrics.values())]
    if silent := sum(sample.ending == "silence" for sample in samples):
        notes.append(SILENCE_NOTE.format(count=silent))
    flagged = Counter(flag for sample in samples for flag in sample.flags)
    for flag, key, note in (("critic", "critic", CRITIC_NOTE), ("verdict", VERDICTS, VERDICTS_NOTE)):
        if flagged[f"simulator_unreadable_{flag}"]:
            votes: Counter[str] = sum((Counter(sample.details.get(key)) for sample in samples), Counter())
            notes.append(note.format(count=votes[UNREADABLE], total=round(votes.total())))
    if unsaid := flagged["simulator_unsaid_price"]:
        notes.append(UNSAID_NOTE.format(count=unsaid))
    endings = [sample.ending for sample in samples if sample.ending]
    if "rounds" in metrics and 2 * endings.count("cap") > len(endings):
        notes.append(CAP_NOTE)
    judges = [
        str(config.provenance.reward),
        *(metric.signature.removeprefix("judge:") for metric in metrics.values() if metric.value is not None),
    ]
    if any(judge.startswith("local#") for judge in judges):
        notes.append(LOCAL_NOTE)
    return notes + (_collapses(samples) if "responder" in config.settings.models else [])


def tells_nothing_apart(
    methods: Iterable[Mapping[str, Metric]], floors: Mapping[str, Mapping[str, Metric]]
) -> list[str]:
    """A note if no method succeeds clearly more often than a floor does."""

    def rate(scores: Mapping[str, Metric]) -> float:
        return -1 if SUCCESS not in scores or (value := scores[SUCCESS].value) is None else value

    scored = [each for each in methods if rate(each) >= 0]
    floor = max(floors, key=lambda name: rate(floors[name]), default=None)
    if not scored or floor is None or (floor_rate := rate(floors[floor])) < 0:
        return []
    if any(rate(each) > floor_rate + ABOUT_AS_OFTEN or (each[SUCCESS].low or 0) > floor_rate for each in scored):
        return []
    who = "the best method" if len(scored) > 1 else "the method"
    return [NOTHING_APART_NOTE.format(floor=floor, floor_rate=floor_rate, who=who, rate=max(map(rate, scored)))]


def _collapses(samples: Sequence[Sample]) -> list[str]:
    """The labels that take nearly every turn. Notes are published without samples, so none quotes a model's words."""
    listed = {sample.strategy for sample in samples} | {sample.user_emotion for sample in samples}
    listed |= {each.name for sample in samples for each in sample.concepts if each.type not in ("unknown", "free")}
    chosen = {
        "chose one strategy": [sample.strategy for sample in samples],
        "named one emotion": [sample.emotion for sample in samples],
        "opened with one concept": [sample.concepts[0].name if sample.concepts else None for sample in samples],
    }
    notes: dict[tuple[str, int], str] = {}  # a strategy that is also the leading concept is told once
    for act, labels in chosen.items():
        label, count = Counter(labels).most_common(1)[0]
        is_collapsed = len(samples) >= MIN_TURNS_FOR_COLLAPSE and count >= COLLAPSED_SHARE * len(samples)
        if is_collapsed and label and label != INVALID:
            name = f", {label}," if label in listed else ""
            notes.setdefault((label, count), f"The method {act}{name} on {count} of {len(samples)} turns.")
    return list(notes.values())
