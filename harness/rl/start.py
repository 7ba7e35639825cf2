"""The weights that reinforcement learning begins with: the model's own, an earlier run's, or a warm start's."""

import shutil

from harness.nn import Team
from harness.rl.options import RolloutOptions
from harness.rl.steps import phase_folder
from harness.rl.warm import needs_teaching, reply_lesson, warm_start
from harness.runs.trainer import Training


def begin(training: Training) -> None:
    """Give each role the weights that `train.start` asks for, and name them in the result."""
    options: RolloutOptions = training.options
    if training.start:
        roles = [role for role in sorted(training.roles) if (training.start / role).is_dir()]
        for role in roles:
            training.begin_with(role, training.start / role)
        training.note(f"Training carried on from the {' and the '.join(roles)} of {training.start_name}.")
    elif options.start == "warm" or (options.start == "auto" and needs_teaching(training)):
        training.begin_with("responder", warm_start(training, reply_lesson))
    else:
        training.note("Training began with the model as it was, and no warm start.")


def keep_frozen_starts(training: Training) -> None:
    """A role that the trainer left as it began must be evaluated with those weights, not with the base model's."""
    for role, weights in training.begun_with.items() if Team().is_main else ():
        if not (saved := training.checkpoint / role).exists():
            partial = training.checkpoint / phase_folder(f"{role}-copy")
            # Hidden files are outside a checkpoint's hash, and in someone else's could be links to ours.
            shutil.copytree(weights, partial, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
            partial.replace(saved)
