"""From a planner's logits to Q values, in training and in evaluation alike."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from pydantic import Field, FiniteFloat

from harness.core.storage import Versioned, read_file

FILE = "q-scale.json"
COMMON_SHARE = 0.25


class QScale(Versioned):
    """Raw logits start far from any return, favour some numbers, and rise and fall together from state to state.

    Each of those errors is larger than the gaps between strategies, and learning would go into undoing them.
    """

    offsets: list[FiniteFloat] = Field(min_length=1)
    """Each strategy's mean logit, less what it has been found to earn above the others."""
    level: FiniteFloat = 0
    """The mean return, around which the Q values lie."""

    @classmethod
    def load(cls, planner: Path) -> Self | None:
        """From the folder of its weights. None if the planner was trained on raw logits."""
        return read_file(planner / FILE, cls) if (planner / FILE).exists() else None

    def values(self, logits: Sequence[Any]) -> list[Any]:
        """A Q value for each strategy's logit. They may be numbers, or tensors over states."""
        offsets = [*self.offsets, *[fmean(self.offsets)] * len(logits)]  # another task may have more strategies
        moved = [logit - offset for logit, offset in zip(logits, offsets, strict=False)]
        common = sum(moved) / len(moved)
        return [self.level + each - (1 - COMMON_SHARE) * common for each in moved]
