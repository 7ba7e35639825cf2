"""What every loop does around its updates: resume, log, keep the best weights, and save."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Self

from harness.core.errors import TrainingError
from harness.rl.options import LoopOptions
from harness.rl.snapshots import Restorable, Snapshots, Trained
from harness.runs.results.caveats import CHOICE_NOTE
from harness.runs.trainer import Training


def phase_folder(phase: str) -> str:
    """The name keeps it out of the checkpoint's hash."""
    return f"resume-{phase}"


class Steps:
    """Use as `with`, and iterate over the steps still to do. Leaving publishes the best of `trained`.

    `parts` are what resuming needs. A `phase` before the main one has its own folder and log.
    """

    def __init__(
        self,
        training: Training,
        options: LoopOptions,
        total: int,
        parts: Mapping[str, Restorable],
        trained: Mapping[str, Trained],
        phase: str = "",
    ) -> None:
        self._training, self._options, self._total, self._phase = training, options, total, phase
        folder = training.checkpoint / phase_folder(phase) if phase else training.checkpoint
        self._snapshots = Snapshots(folder, parts, trained)
        self.done = self._snapshots.restore()
        """The last step that has ended."""
        self.remain = self.done < total
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        dashboards = {"tensorboard": self._options.tensorboard, "wandb": self._options.wandb}
        log = self._training.steps(self._total, self.done, phase=self._phase, **dashboards)
        self._log = self._stack.enter_context(log)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if failure is None:
            if not self.best:  # there was no step, or the loop stopped before any validation
                self._snapshots.offer(self.done, None)
            self._snapshots.publish()

    def __iter__(self) -> Iterator[int]:
        for step in range(self.done + 1, self._total + 1):
            self._started = time.monotonic()
            yield step
            if self.done != step:  # or nothing would be logged, saved or kept
                raise TrainingError(f"Step {step} of the trainer's loop finished without a call of `end`.")

    def speed(self, turns: int) -> dict[str, float]:
        """Of the present step so far."""
        return {"turns_per_second": turns / (time.monotonic() - self._started)}

    def validates(self, step: int) -> bool:
        """Whether this step should be measured on validation data. Step 0 is the start, before any update."""
        is_due = step == self._total or step % self._options.validate_every == 0
        return is_due and self._options.validation_turns > 0 and (step > 0 or (self.remain and not self.done))

    def begin(self, record: Mapping[str, Any]) -> None:
        """Log the validation of step 0. The start is never kept, since the result would then not be the method's."""
        self._log(0, record)
        self._started = time.monotonic()

    def end(self, step: int, record: Mapping[str, Any]) -> None:
        """A record with `validation_reward` or `validation_loss` puts the present weights forward."""
        if "validation_loss" in record:
            self._snapshots.offer(step, -record["validation_loss"])
        elif "validation_reward" in record or step == self._total:
            self._snapshots.offer(step, record.get("validation_reward"))
        self._log(step, record)
        if step == self._total or step % self._options.save_every == 0:
            self._snapshots.save(step)
        self.done = step

    @property
    def best(self) -> int:
        """The step whose weights are kept."""
        return self._snapshots.best_step

    def choice(self, unit: str, held_out: int | str) -> str:
        """A sentence on which weights were published. `held_out` counts the validation turns, or describes them."""
        if not self._total:
            return "No iteration was run, so these are the starting weights."
        checked = held_out if isinstance(held_out, str) else f"{held_out} validation turns"
        how = "the last" if self._snapshots.best_reward is None else f"the best on {checked}"
        return CHOICE_NOTE.format(unit=unit, step=self.best, total=self._total, how=how)
