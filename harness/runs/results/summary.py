"""From a statistic to the metric that is reported."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from typing import Protocol

from harness.core.plugins import Better
from harness.metrics.intervals import estimate
from harness.metrics.statistic import Statistic
from harness.runs.results.schema import Metric

ENOUGH_DIALOGUES = 30
MANY = 0.2


class InDialogue(Protocol):
    @property
    def dialogue(self) -> str: ...


def summarise(
    statistic: Statistic, rows: Sequence[InDialogue], better: Better, resamples: int, judged: bool = False
) -> Metric:
    found = estimate(statistic, [row.dialogue for row in rows], resamples)
    if judged and is_mostly_unscored(found.turns, statistic.unscored):
        found = replace(found, value=None, low=None, high=None)
    lowest, highest = (float(end) if isfinite(end) else None for end in statistic.bounds)
    return Metric(
        value=found.value,
        low=found.low,
        high=found.high,
        n=found.turns,
        unscored=statistic.unscored,
        flags=[*statistic.flags, *doubts(found.value, found.dialogues, found.turns, statistic.unscored)],
        signature=statistic.signature,
        better=better,
        lowest=lowest,
        highest=highest,
    )


def is_mostly_unscored(scored: int, unscored: int) -> bool:
    """The few verdicts that are left are then no fair sample."""
    return unscored > scored


def doubts(value: float | None, dialogues: int, scored: int, unscored: int) -> list[str]:
    applying = {
        "few_dialogues": value is not None and dialogues < ENOUGH_DIALOGUES,
        "many_unscored": unscored > MANY * (scored + unscored),
    }
    return [flag for flag, applies in applying.items() if applies]
