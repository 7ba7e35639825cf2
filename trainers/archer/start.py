"""ArCHer's start. Its actor names a strategy before each reply, so it is taught under SFT's prompt."""

import gc
from pathlib import Path

from harness import Example, Training, Turn, rl
from harness.methods import sft
from harness.trainers.archer.options import ArcherOptions

PHASE = "sft"


def begin(training: Training) -> None:
    def lesson(example: Example, turn: Turn, is_guided: bool) -> rl.Lesson:
        return sft.lessons(example, turn, training.method_options)[0]

    if training.options.start == "auto":
        training.begin_with("responder", _fine_tune(training))
    elif training.options.start == "warm":
        training.begin_with("responder", rl.warm_start(training, lesson))
    else:
        rl.begin(training)


def _fine_tune(training: Training) -> Path:
    """The folder of an SFT model, which is trained unless an interrupted run left it."""
    options: ArcherOptions = training.options
    folder = training.checkpoint / rl.phase_folder(PHASE) / "responder"
    if not folder.exists():
        shared = {name: getattr(options, name) for name in rl.WeightOptions.model_fields.keys() - {"validate_every"}}
        rl.fit(training, rl.SupervisedOptions(**shared, **dict(options.sft)), sft.lessons, phase=PHASE)
        gc.collect()  # free its weights before the actor's are loaded
    training.note("The actor started from SFT on the corpus's gold replies and strategies.")
    for note in rl.turns_left_out(training, options.sft, sft.lessons):
        training.note(note)
    return folder
