"""`influence.json`: how far each score would fall without each dialogue.

These few numbers hold no text, and are all that a paired test between two runs needs, whatever the metric.
"""

from collections.abc import Sequence

from harness.core.errors import DataError
from harness.core.records import Sample
from harness.core.storage import Versioned, read_file, to_json, write_text
from harness.metrics.paired import Measured, Shifts, leave_one_out
from harness.metrics.statistic import Statistic
from harness.runs.results.folder import RunFolder
from harness.runs.results.schema import Metric


class LeaveOneOut(Versioned):
    dialogues: list[str] = []
    """The ids, sorted, so that all runs on the same turns have one order."""
    metrics: dict[str, Shifts] = {}
    floors: dict[str, dict[str, Shifts]] = {}

    def add(self, name: str, statistic: Statistic, samples: Sequence[Sample], floor: str | None = None) -> None:
        dialogues = [sample.dialogue for sample in samples]
        self.dialogues = sorted(set(dialogues))
        (self.floors.setdefault(floor, {}) if floor else self.metrics)[name] = leave_one_out(statistic, dialogues)

    def write(self, folder: RunFolder) -> None:
        write_text(folder.leave_one_out_file, to_json(self.model_dump()))


def stored_leave_one_out(folder: RunFolder) -> LeaveOneOut:
    """A missing or damaged file gives an empty one, since the samples can supply it again."""
    try:
        return read_file(folder.leave_one_out_file, LeaveOneOut)
    except DataError:
        return LeaveOneOut()


def measured(metric: Metric, shifts: Shifts) -> Measured:
    """A reported score, ready for a paired test."""
    return Measured(metric.value, shifts, metric.margin, metric.bounds)
