"""Fine-tuning by cross-entropy on the answers' tokens."""

from collections.abc import Callable, Sequence

from torch import Tensor

from harness.core.errors import DataError
from harness.core.hashing import derive_seed
from harness.core.records import Example
from harness.nn import Network, Span
from harness.rl.curriculum import Lesson, batches, held_out, training_turns
from harness.rl.optimiser import Optimiser
from harness.rl.options import FitOptions, SupervisedOptions
from harness.rl.passes import fork, token_log_probs, totals
from harness.rl.steps import Steps
from harness.runs.trainer import Training

Teach = Callable[[Example], Sequence[Lesson]]


def fit(
    training: Training, options: SupervisedOptions, teach: Teach, label: str = "strategy", phase: str = ""
) -> list[str]:
    """Train the responder on each turn's lessons, and return what a reader of the results should know.

    `label` names what a turn without lessons lacks.
    """
    offered = training_turns(training, options)
    examples = [example for example in offered if teach(example)]
    if not examples:
        raise DataError(f"None of the {len(offered):,} training turns has a {label} to learn from.")
    checked = [example for example in held_out(training, options) if teach(example)]
    network = fork(training.network("responder"), options, derive_seed(training.seed, "responder"))
    schedule = batches(examples, options, training.seed)
    optimiser = Optimiser(network.parameters(), options.learning_rate, len(schedule))

    def spans_of(turns: Sequence[Example]) -> list[Span]:
        lessons = (lesson for example in turns for lesson in teach(example))
        return [network.span(it.prompt, it.answer, options.answer_tokens, it.prefill, it.ends) for it in lessons]

    with Steps(training, options, len(schedule), {"responder": optimiser}, {"responder": network}, phase) as steps:
        for step in steps:
            spans = spans_of(schedule[step - 1])
            record = optimiser.update(network, spans, options, cross_entropy(network, spans))
            record |= {"examples": len(spans), "cut_off_rate": _cut_off_rate(network, spans)}
            record |= steps.speed(len(schedule[step - 1]))
            if steps.validates(step) and checked:
                spans = spans_of(checked)
                record["validation_loss"] = totals(network, spans, options, cross_entropy(network, spans))["loss"]
            steps.end(step, record)

    return [steps.choice("update", len(checked)), *turns_left_out(training, options, teach, label)]


def turns_left_out(training: Training, options: FitOptions, teach: Teach, label: str = "strategy") -> list[str]:
    notes, offered = [], training_turns(training, options)
    if len(offered) < (available := len(training.examples("train"))):
        notes.append(f"Fine-tuning read {len(offered):,} of the {available:,} training turns.")
    if unlabelled := sum(not teach(example) for example in offered):
        notes.append(f"{unlabelled:,} of {len(offered):,} training turns had no {label}, and were left out.")
    return notes


def cross_entropy(network: Network, spans: Sequence[Span]) -> Callable[[list[int]], Tensor]:
    """Some rows' part of the mean over all the continuations' tokens."""
    tokens = sum(len(span.continuation) for span in spans)
    return lambda rows: -token_log_probs(network, [spans[row] for row in rows]).sum() / tokens


def _cut_off_rate(network: Network, spans: Sequence[Span]) -> float:
    return sum(span.continuation[-1] != network.end_token for span in spans) / len(spans)
