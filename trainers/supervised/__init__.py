"""The trainers that fine-tune on given answers. They differ only in their lessons, and share `harness.rl.fit`."""

from collections.abc import Mapping
from typing import Any

from harness import Demand, Example, Role, Training, Turn, rl, trainer
from harness.methods import coct, ecot_sft, emofsm, sft
from harness.methods._lessons import UNSTATED, gold_emotion

QUICK = {
    "train.epochs": 1,
    "train.batch_size": 16,
    "train.learning_rate": 2e-3,
    "train.validate_every": 32,
    "train.validation_turns": 32,
    "train.save_every": 4,
}
# After only a few updates, a model favours the form's words everywhere, and says them in place of a reply.
MORE_UPDATES = {"train.batch_size": 4}
QUICK_TEACHER = {
    **MORE_UPDATES,
    "models.teacher.name": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "train.epochs": 2,
    "train.validation_turns": 8,
}


def _budget(options: rl.SupervisedOptions) -> str:
    turns = f"{options.turns:,} turns at most" if options.turns else "every turn"
    return f"{options.epochs} × {turns}, in batches of {options.batch_size}, {options.weights} weights"


def _demand(training: Training) -> Demand:
    training.examples("train", 1)  # a task without references is refused now, and so by --dry-run too
    calls = {"teacher": len(_teachers_turns(training))} if "teacher" in training.roles else {}
    return rl.demand(training, calls, ["responder"])


def _declared(quick_turns: int, quick: Mapping[str, object] | None = None) -> dict[str, Any]:
    presets: dict[str, dict[str, object]] = {
        "profile=quick": {**QUICK, "train.turns": quick_turns, **(quick or {})},
        "train.weights=full": {"train.learning_rate": 5e-5},
    }
    return {
        "options": rl.SupervisedOptions,
        "presets": rl.presets_for(rl.SupervisedOptions, presets),
        "budget": _budget,
        "demand": _demand,
        "distributed": True,
    }


@trainer("sft", **_declared(1024))
async def train_sft(training: Training) -> None:
    """Cross-entropy on the gold strategy and reply."""
    rl.fit(training, training.options, sft.lessons)


@trainer("ecot-sft", **_declared(512))
async def train_ecot_sft(training: Training) -> None:
    """Cross-entropy on the gold emotion, strategy and reply."""
    rl.fit(training, training.options, ecot_sft.lessons)
    _note_missing_emotions(training)


@trainer("emofsm", **_declared(256, MORE_UPDATES))
async def train_emofsm(training: Training) -> None:
    """Cross-entropy on three examples per turn: the emotion, the strategy given it, and the reply given both."""
    rl.fit(training, training.options, emofsm.lessons)
    _note_missing_emotions(training)


@trainer("coct-distill", roles={"teacher": Role("Writes the tagged replies.")}, **_declared(96, QUICK_TEACHER))
async def train_coct_distill(training: Training) -> None:
    """Cross-entropy on a teacher's CoCT replies, tags included. Answers that are not sound are left out."""
    from harness.trainers.supervised.teacher import ask_teacher  # imports torch, which listing plugins must not

    answers = await ask_teacher(training, _teachers_turns(training))

    def lessons(example: Example, turn: Turn, options: coct.CoctOptions) -> list[rl.Lesson]:
        tagged = answers[turn.id].tagged
        lesson = rl.Lesson.of(coct.prompt(turn, options), coct.form(turn, options), response=tagged)
        return [lesson] if tagged.concepts else []

    rl.fit(training, training.options, lessons, label="sound answer from the teacher")
    taught = [answers[example.turn.id] for example in rl.training_turns(training, training.options)]
    if cut_off := sum(answer.cut_off for answer in taught):
        training.note(f"The teacher was cut off on {cut_off:,} of {len(taught):,} turns. Only whole spans were taught.")


def _note_missing_emotions(training: Training) -> None:
    turns = rl.training_turns(training, training.options)
    if missing := sum(gold_emotion(example) is UNSTATED for example in turns):
        training.note(
            f"{missing:,} of {len(turns):,} training turns give no emotion, or one that the task does not list, "
            "which was taught as unstated."
        )


def _teachers_turns(training: Training) -> list[Example]:
    return [*rl.training_turns(training, training.options), *rl.held_out(training, training.options)]
