"""From a statistic to the metric that is reported."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from harness.plugins import Better
from harness.runs.schema import Metric
from harness.scoring.intervals import Estimate, estimate
from harness.scoring.statistic import Statistic

ENOUGH_DIALOGUES = 30
MANY = 0.2
MOSTLY = 0.5


class InDialogue(Protocol):
    @property
    def dialogue(self) -> str: ...


def summarise(
    statistic: Statistic, rows: Sequence[InDialogue], better: Better, resamples: int, judged: bool = False
) -> Metric:
    return reported(estimate(statistic, [row.dialogue for row in rows], resamples), statistic, better, judged)


def reported(found: Estimate, statistic: Statistic, better: Better, judged: bool) -> Metric:
    missing = statistic.unscored / max(1, statistic.unscored + found.turns)
    if judged and missing > MOSTLY:
        found = replace(found, value=None, low=None, high=None)  # the few verdicts left are no fair sample
    few = found.value is not None and found.dialogues < ENOUGH_DIALOGUES
    doubts = {"few_dialogues": few, "many_unscored": missing > MANY}
    return Metric(
        value=found.value,
        low=found.low,
        high=found.high,
        n=found.turns,
        unscored=statistic.unscored,
        flags=[*statistic.flags, *(name for name, applies in doubts.items() if applies)],
        signature=statistic.signature,
        better=better,
    )
