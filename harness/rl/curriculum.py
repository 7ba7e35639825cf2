"""Which turns training reads, and in what order. A dialogue's turns stay together, to share their tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from harness.core.hashing import derive_seed
from harness.core.records import Example, Message
from harness.rl.options import FitOptions, LoopOptions
from harness.runs.trainer import Training


@dataclass(frozen=True)
class Lesson:
    """A prompt, and the answer to teach for it."""

    prompt: list[Message]
    answer: str
    prefill: str = ""
    """The start of the answer, which evaluation may supply."""
    ends: bool = True
    """False for an answer that was cut off, after which the model should not learn to stop."""


def held_out(training: Training, options: LoopOptions) -> list[Example]:
    return training.examples("validation", options.validation_turns) if options.validation_turns else []


def training_turns(training: Training, options: FitOptions) -> list[Example]:
    """A limit takes the same dialogues for every method and seed."""
    return _shuffled(training.examples("train"), seed=0)[: options.turns]


def batches(examples: Sequence[Example], options: FitOptions, seed: int) -> list[list[Example]]:
    epochs = (_shuffled(examples, derive_seed(seed, "epoch", epoch)) for epoch in range(options.epochs))
    return [order[at : at + options.batch_size] for order in epochs for at in range(0, len(order), options.batch_size)]


def _shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    dialogues = [list(turns) for _, turns in groupby(examples, lambda example: example.turn.dialogue)]
    random.Random(seed).shuffle(dialogues)
    return [example for turns in dialogues for example in turns]
