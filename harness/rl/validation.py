"""What a policy did on the validation turns, and what that says beside its start."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from harness.core.records import INVALID
from harness.core.settings import ScoreOptions
from harness.metrics.intervals import estimate
from harness.metrics.statistic import Statistic
from harness.metrics.strategy_reader import StrategyReader, adheres, words
from harness.runs.results.caveats import COLLAPSED_SHARE, MIN_TURNS_FOR_COLLAPSE

SAME_REPLY_SHARE = 0.5
ADHERENCE_DROP = 15  # points; on 32 turns, chance moves it by about 10
DIVERSITY_KEPT = 0.7
FEWEST_DIALOGUES = 6  # among fewer, even a gain in every one could be chance


@dataclass(frozen=True)
class Validation:
    """Plain data, so that a snapshot can hold it. It quotes no reply."""

    dialogues: list[str]
    rewards: list[float | None]
    """Of each turn or episode, in the same order at every step."""
    replies: int
    strategies: dict[str, int]
    adherence: float | None
    distinct2: float
    commonest_reply: int
    """How many of the replies are alike."""

    @classmethod
    def of(
        cls,
        dialogues: Sequence[str],
        rewards: Sequence[float | None],
        said: Sequence[tuple[str, str | None]],
        reader: StrategyReader | None,
    ) -> "Validation":
        """`said` holds each reply with the strategy that it claims."""
        replies, claimed = [reply for reply, _ in said], [strategy for _, strategy in said]
        split = [tuple(words(reply)) for reply in replies]
        pairs = [pair for each in split for pair in pairwise(each)]
        return cls(
            list(dialogues),
            list(rewards),
            len(replies),
            dict(Counter(map(str, filter(None, claimed)))),
            fmean(adheres(claimed, reader.read(replies))) if reader and any(claimed) else None,
            100 * len(set(pairs)) / max(1, len(pairs)),
            max(Counter(split).values(), default=0),
        )

    @property
    def reward(self) -> float | None:
        scored = [reward for reward in self.rewards if reward is not None]
        return fmean(scored) if scored else None

    def record(self) -> dict[str, Any]:
        found = {"reward": self.reward, "unscored": self.rewards.count(None), "distinct2": self.distinct2}
        of_strategies = {"strategies": self.strategies, "adherence": self.adherence} if self.strategies else {}
        return {f"validation_{name}": value for name, value in (found | of_strategies).items()}

    def concerns(self, start: "Validation") -> list[str]:
        """Signs that the policy has collapsed, or has found a way to be paid that nobody meant."""
        if self.replies < MIN_TURNS_FOR_COLLAPSE:
            return []
        concerns = []
        label, count = max(self.strategies.items(), key=lambda pair: pair[1], default=(INVALID, 0))
        if label != INVALID and count >= COLLAPSED_SHARE * self.replies:
            concerns.append(
                f"The policy has collapsed: it chose {label} on {count} of {self.replies} validation turns."
            )
        if self.commonest_reply >= SAME_REPLY_SHARE * self.replies:
            concerns.append(
                f"The policy has collapsed: {self.commonest_reply} of its {self.replies} validation replies are alike."
            )
        falls = []
        if start.adherence is not None and (self.adherence or 0) <= start.adherence - ADHERENCE_DROP:
            falls.append(f"adherence fell from {start.adherence:.0f} to {self.adherence or 0:.0f}")
        if self.distinct2 < DIVERSITY_KEPT * start.distinct2:
            falls.append(f"Distinct-2 fell from {start.distinct2:.0f} to {self.distinct2:.0f}")
        if falls and self.reward is not None and start.reward is not None and self.reward > start.reward:
            concerns.append(
                f"The reward rose while {' and '.join(falls)}, so the policy may be gaming it. "
                "Read train/rollouts.jsonl."
            )
        return concerns

    def verdict(self, start: "Validation", held_out: str, candidates: int) -> str:
        """Whether training beat its start, by a paired interval over dialogues."""
        pairs = zip(start.rewards, self.rewards, strict=True)
        gains = [None if before is None or after is None else after - before for before, after in pairs]
        gain = estimate(Statistic.mean(gains, "gain"), self.dialogues, ScoreOptions().resamples)
        if gain.value is None:
            return "Training could not be compared with its start, since no validation turn was scored under both."
        if gain.low is None or gain.high is None or gain.dialogues < FEWEST_DIALOGUES:
            outcome, interval = f"Training cannot be told from its start on fewer than {FEWEST_DIALOGUES} dialogues", ""
        else:
            outcome = "beat" if gain.low > 0 else "fell below" if gain.high < 0 else "did not clearly beat"
            outcome, interval = f"Training {outcome} its start", f" [{gain.low:+.2g}, {gain.high:+.2g}]"
        chosen = " The same turns chose these weights, which flatters the gain." * (candidates > 1 and gain.value > 0)
        moved = f"from {start.reward:.3g} by {gain.value:+.2g}{interval}"
        return f"{outcome}: on {held_out}, the reward moved {moved}.{chosen}"
