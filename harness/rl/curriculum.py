"""Which turns training reads, and in what order. A dialogue's turns stay together, to share their tokens."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from harness.core.forms.constraint import regex
from harness.core.forms.form import Form
from harness.core.forms.room import share_out
from harness.core.hashing import derive_seed
from harness.core.records import Example, Message, Turn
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
    form: Form | None = field(default=None, compare=False)
    """The form that evaluation will hold the answer to."""

    @classmethod
    def of(cls, prompt: Sequence[Message], form: Form, /, **values: Any) -> "Lesson":
        """Teach a model to answer `fill(prompt, form)` with these values."""
        return cls(form.ask(prompt), form.write(**values), form.opening, form=form)

    def is_allowed(self, reply_tokens: int) -> bool:
        """Whether its form's grammar would let a model write the answer, given that `decoding.max_tokens`."""
        if self.form is None or self.form.is_plain:
            return True
        allowed = regex(self.form, share_out(self.form, reply_tokens))
        return self.answer.startswith(self.prefill) and bool(re.fullmatch(allowed, self.answer[len(self.prefill) :]))


def held_out(training: Training, options: LoopOptions) -> list[Example]:
    return training.examples("validation", options.validation_turns) if options.validation_turns else []


def some_turns(training: Training, count: int) -> list[Turn]:
    """States like those that training will meet: the corpus's turns or, in another environment, its openings."""
    if training.follows_corpus:
        return [example.turn for example in training.examples("train", count)]
    simulator = training.simulator(training.options.simulator, limit=count)
    return [simulator.turn(simulator.open(id, id)) for id in simulator.dialogue_ids]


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
