"""GRPO's settings."""

from typing import Literal

from harness import option
from harness.rl import ActorOptions


class GrpoOptions(ActorOptions):
    group: Literal["replies", "episodes"] = option(
        "replies", "Compare replies to one state by their rewards, or whole episodes of one case by their sums."
    )
    group_size: int = option(8, "How many are compared.", ge=2)
    clip: float = option(0.2, "How far the probability ratio may move.", gt=0)
    beta: float = option(0.04, "The weight of the KL term.", ge=0)
    epochs: int = option(1, "Updates on each iteration's replies.", ge=1)
