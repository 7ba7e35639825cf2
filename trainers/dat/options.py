"""DAT's settings."""

import math
from typing import Literal

from harness import Options, option
from harness.rl import RolloutOptions, WeightOptions

UPDATES_PER_STEP = 20


class CloningOptions(Options):
    turns: int = option(512, "Training turns whose states are standardised by, and whose replies are cloned.", ge=2)
    epochs: int = option(10, "Passes over those replies.", ge=1)
    batch_size: int = option(16, "Replies per update.", ge=1)
    learning_rate: float = option(1e-3, "AdamW's constant learning rate.", gt=0)


class TD3Options(Options):
    updates: int = option(960, "Critic updates. The original takes 750 for 10,000 turns.", ge=1)
    batch_size: int = option(64, "Transitions per update.", ge=1)
    critic_learning_rate: float = option(1e-3, "The twin critics' constant learning rate.", gt=0)
    actor_learning_rate: float = option(1e-4, "The actor's constant learning rate.", gt=0)
    gamma: float = option(0.99, "Discount per turn.", ge=0, le=1)
    tau: float = option(0.005, "How far the targets move after each actor update.", gt=0, le=1)
    noise: float = option(0.2, "The deviation of the noise on the target actor's output.", ge=0)
    noise_clip: float = option(0.5, "Where that noise is clipped.", ge=0)
    cloning_weight: float = option(0.0, "The weight of a term that keeps the actor near the collected actions.", ge=0)

    @property
    def steps(self) -> int:
        return math.ceil(self.updates / UPDATES_PER_STEP)


class DatOptions(RolloutOptions, WeightOptions):
    """The weights' options shape only the warm start, so that it is the other methods' too."""

    iterations: int = option(200, "Rounds of rolling out under random actions.", ge=1)
    upmap: Literal["cloning", "pca"] = option(
        "cloning", "Map actions to prefixes by self-cloning, or by the token embeddings' principal components."
    )
    action_size: int = option(64, "Numbers in an action.", ge=1)
    action_norm: float = option(0.6, "The length of every action.", gt=0)
    cloning: CloningOptions = CloningOptions()
    td3: TD3Options = TD3Options()
