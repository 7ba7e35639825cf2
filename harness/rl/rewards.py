"""Who pays a trainer's replies, and whether what they have paid is fit to learn from."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any

from torch import Tensor

from harness.core.errors import NEW_RUN, TrainingError
from harness.core.records import Turn
from harness.judges.satisfaction import rate_satisfaction
from harness.rl.snapshots import from_tensor, to_tensor
from harness.runs.trainer import Training

MIN_TURNS_TO_STOP = 50
MAX_UNSCORED_SHARE = 0.2
MIN_REWARDS_TO_JUDGE = 16
MIN_DEVIATION_SHARE = 0.02  # of the reward's range
MAX_MODAL_SHARE = 0.9
FLAT = "The reward was nearly constant during training, so there was little to learn from. "
FLAT_MODEL = "Check it with `harness probe --task TASK --judge MODEL`, or name a stronger one with --reward."
FLAT_ENVIRONMENT = "The environment paid the same for every reply."


class Rewards:
    """The `reward` role pays if the run has one, and otherwise the environment. Only satisfaction lies in 0 to 5."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self.are_rated = "reward" in training.roles
        judge = training.model("reward", "") if self.are_rated else None
        self._lowest, self.highest = judge.bounds if judge else (-math.inf, math.inf)
        self._are_satisfaction = judge is not None and not judge.can("reward")
        self._paid: list[float] = []
        self._unscored = 0
        self.parts: dict[str, dict[str, float] | None] = {}
        """By turn, of the rewards that this process has asked for. Whoever reads them clears them."""

    @property
    def turns(self) -> int:
        return len(self._paid) + self._unscored

    async def rate(self, turn: Turn, response: str, strategy: str | None) -> float | None:
        parts = await rate_satisfaction(self._training.model("reward", turn.id), turn, response, strategy)
        self.parts[turn.id] = parts
        return sum(parts.values()) if parts else None

    def add(self, rewards: Sequence[float | None], is_last: bool) -> dict[str, Any]:
        """Count an iteration's rewards, stop or warn if those so far are unfit, and summarise them for the log."""
        paid = [reward for reward in rewards if reward is not None]
        self._paid += paid
        self._unscored += len(rewards) - len(paid)
        too_many = self.turns >= MIN_TURNS_TO_STOP and self._unscored > MAX_UNSCORED_SHARE * self.turns
        if too_many or (is_last and not self._paid):
            raise TrainingError(self._why_unscored())
        for concern in self.concerns():
            self._training.warn(concern)
        summary: dict[str, Any] = {"reward": None, "reward_std": None, "unscored": len(rewards) - len(paid)}
        if paid:
            summary |= {"reward": fmean(paid), "reward_std": pstdev(paid)}
        if paid and self._are_satisfaction:
            counts = Counter(map(round, paid))
            summary["reward_histogram"] = [counts[score] for score in range(round(self.highest) + 1)]
        return summary

    def concerns(self) -> list[str]:
        return [FLAT + (FLAT_MODEL if self.are_rated else FLAT_ENVIRONMENT)] if self._are_flat() else []

    def state(self) -> dict[str, Tensor]:
        return {"rewards": to_tensor([self._paid, self._unscored])}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._paid, self._unscored = from_tensor(state["rewards"])

    def _are_flat(self) -> bool:
        if len(self._paid) < MIN_REWARDS_TO_JUDGE:
            return False
        if math.isfinite(span := self.highest - self._lowest) and pstdev(self._paid) < MIN_DEVIATION_SHARE * span:
            return True
        modal_share = Counter(self._paid).most_common(1)[0][1] / len(self._paid)
        # Other rewards may well be rare, as one for success is.
        return modal_share > MAX_MODAL_SHARE if self._are_satisfaction else modal_share == 1

    def _why_unscored(self) -> str:
        if self._are_satisfaction:
            return (
                f"{self._unscored} of the reward model's {self.turns} verdicts were unreadable, or were refusals. "
                f"Name a model that follows the rubric with --reward, or use --reward local. {NEW_RUN}"
            )
        missed = f"{self._unscored} of {self.turns} turns"
        if self.are_rated:
            return f"The reward gave no score for {missed}. Mend it, or name another with --reward. {NEW_RUN}"
        return (
            f"The environment gave no reward for {missed}. Check the models in its roles, "
            "and that each step either has the user answer or names an ending."
        )
