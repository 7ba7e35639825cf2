"""Fine-tuning by cross-entropy on the answers' tokens."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from harness.core.errors import DataError
from harness.core.hashing import derive_seed
from harness.core.records import Example, Turn
from harness.nn import Network, Span, Team
from harness.rl.curriculum import Lesson, batches, held_out, training_turns
from harness.rl.optimiser import Optimiser
from harness.rl.options import FitOptions, SupervisedOptions
from harness.rl.passes import fork, token_log_probs, totals
from harness.rl.steps import Steps
from harness.runs.results.folder import read_log
from harness.runs.trainer import Training

Lessons = Callable[[Example, Turn, Any], Sequence[Lesson]]
"""What to teach of an example, given its turn as the method would get it, and the method's options."""
UNFIT = "An answer may lack a field, have a label that is not listed, or have too many words or spans."


def fit(
    training: Training, options: SupervisedOptions, lessons: Lessons, *, label: str = "strategy", phase: str = ""
) -> None:
    """Fine-tune the responder on each turn's lessons. `label` names what a turn without lessons lacks.

    A turn with an answer that its form does not allow is left out and counted.
    A `phase` before the main one keeps its weights in its own folder, and adds no notes to the checkpoint.
    """
    teach, offered = _teaching(training, lessons), training_turns(training, options)
    examples = [example for example in offered if _can_be_taught(training, teach(example))]
    if not examples:
        lack = f"an answer that fits its form. {UNFIT}" if any(map(teach, offered)) else f"a {label} to learn from."
        raise DataError(f"None of the {len(offered):,} training turns has {lack}")
    checked = [example for example in held_out(training, options) if _can_be_taught(training, teach(example))]
    network = fork(training.network("responder"), options, derive_seed(training.seed, "responder"))
    schedule = batches(examples, options, training.seed)
    optimiser = Optimiser(network.parameters(), options.learning_rate, len(schedule))

    def spans_of(turns: Sequence[Example]) -> list[Span]:
        taught = (lesson for example in turns for lesson in teach(example))
        return [network.span(it.prompt, it.answer, options.answer_tokens, it.prefill, it.ends) for it in taught]

    def validation() -> dict[str, float]:
        spans = spans_of(checked)
        return {"validation_loss": totals(network, spans, options, cross_entropy(network, spans))["loss"]}

    with Steps(training, options, len(schedule), {"responder": optimiser}, {"responder": network}, phase) as steps:
        if steps.validates(0) and checked and not phase:
            steps.begin(validation())
        for step in steps:
            spans = spans_of(schedule[step - 1])
            record = optimiser.update(network, spans, options, cross_entropy(network, spans))
            cut_off = sum(span.continuation[-1] != network.end_token for span in spans)
            record |= {"examples": len(spans), "cut_off_rate": cut_off / len(spans)}
            record |= steps.speed(len(schedule[step - 1]))
            if steps.validates(step) and checked:
                record |= validation()
            steps.end(step, record)

    if not phase:
        choice = [steps.choice("update", len(checked)), *_progress(training, steps.best)]
        for note in [*choice, *turns_left_out(training, options, lessons, label)]:
            training.note(note)


def cross_entropy(network: Network, spans: Sequence[Span]) -> Callable[[list[int]], Tensor]:
    """Some rows' part of the mean over all the continuations' tokens."""
    tokens = sum(len(span.continuation) for span in spans)
    return lambda rows: -token_log_probs(network, [spans[row] for row in rows]).sum() / tokens


def turns_left_out(training: Training, options: FitOptions, lessons: Lessons, label: str = "strategy") -> list[str]:
    """Notes on the training turns that `fit` does not learn from."""
    notes, teach, offered = [], _teaching(training, lessons), training_turns(training, options)
    if len(offered) < (available := len(training.examples("train"))):
        notes.append(f"Fine-tuning read {len(offered):,} of the {available:,} training turns.")
    left_out = [bool(each) for each in map(teach, offered) if not _can_be_taught(training, each)]
    if unlabelled := left_out.count(False):
        notes.append(f"{unlabelled:,} of {len(offered):,} training turns had no {label}, and were left out.")
    if unfit := left_out.count(True):
        notes.append(f"{unfit:,} of {len(offered):,} training answers did not fit the form, and were left out. {UNFIT}")
    return notes


def _progress(training: Training, best: int) -> list[str]:
    """From the log, since a resumed run has not measured its start. Only the first process has one."""
    log = read_log(training.checkpoint.parent / "log.jsonl") if Team().is_main else []
    losses = {line["step"]: line["validation_loss"] for line in log if "validation_loss" in line}
    if not {0, best} <= losses.keys():
        return []
    return [f"Training moved the validation loss from {losses[0]:.3g} at its start to {losses[best]:.3g}."]


def _can_be_taught(training: Training, lessons: Sequence[Lesson]) -> bool:
    return bool(lessons) and all(lesson.is_allowed(training.sampling.max_tokens) for lesson in lessons)


def _teaching(training: Training, lessons: Lessons) -> Callable[[Example], Sequence[Lesson]]:
    return lambda example: lessons(example, training.present(example.turn, "responder"), training.method_options)
