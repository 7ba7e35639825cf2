"""`influence.json`: how far each score would fall without each dialogue.

These few numbers hold no text, and are all that a paired test between two runs needs, whatever the metric.
"""

from collections.abc import Sequence

import numpy as np

from harness.core.errors import DataError
from harness.core.records import Sample
from harness.core.storage import Versioned, read_file, to_json, write_text
from harness.metrics.intervals import combined, counted_dialogues, dialogue_sums
from harness.metrics.statistic import Statistic
from harness.runs.results.folder import RunFolder

DIGITS = 6

Shifts = list[float | None]
"""A number per dialogue, and None where the metric counts none of its turns. Empty if there can be no test."""


class LeaveOneOut(Versioned):
    dialogues: list[str] = []
    """The ids, sorted, so that all runs on the same turns have one order."""
    metrics: dict[str, Shifts] = {}
    floors: dict[str, dict[str, Shifts]] = {}

    def add(self, name: str, statistic: Statistic, samples: Sequence[Sample], floor: str | None = None) -> None:
        dialogues = [sample.dialogue for sample in samples]
        self.dialogues = sorted(set(dialogues))
        (self.floors.setdefault(floor, {}) if floor else self.metrics)[name] = _shifts(statistic, dialogues)

    def write(self, folder: RunFolder) -> None:
        write_text(folder.leave_one_out_file, to_json(self.model_dump()))


def stored_leave_one_out(folder: RunFolder) -> LeaveOneOut:
    """A missing or damaged file gives an empty one, since the samples can supply it again."""
    try:
        return read_file(folder.leave_one_out_file, LeaveOneOut)
    except DataError:
        return LeaveOneOut()


def _shifts(statistic: Statistic, dialogues: Sequence[str]) -> Shifts:
    counted = counted_dialogues(statistic, dialogues)
    if len(counted) < 2:
        return []
    sums = dialogue_sums(statistic, dialogues, counted)
    total = sums.sum(axis=0)
    shifts = combined(statistic, total) - combined(statistic, total - sums)
    if not np.isfinite(shifts).all():
        return []
    rounded = {name: float(f"{shift:.{DIGITS}g}") for name, shift in zip(counted, shifts, strict=True)}
    return [rounded.get(name) for name in sorted(set(dialogues))]
