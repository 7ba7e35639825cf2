"""ArCHer's settings.

The original collects about a thousand turns, then takes 50 critic and 3 actor steps of 256. Our defaults keep those
proportions at 64 turns an iteration.
"""

from pathlib import Path

from harness import Options, option
from harness.rl import FitOptions, RolloutOptions, WeightOptions


class ActorCriticOptions(Options):
    critic_learning_rate: float = option(1e-5, "The encoder's and the heads' constant learning rate.", gt=0)
    actor_learning_rate: float = option(2e-5, "The responder's constant learning rate.", gt=0)
    gamma: float = option(0.95, "Discount per turn.", ge=0, le=1)
    tau: float = option(0.1, "How far the target critic moves after each critic step.", gt=0, le=1)
    batch_size: int = option(64, "Transitions per step.", ge=1)
    critic_steps: int = option(12, "Critic steps per iteration.", ge=1)
    actor_steps: int = option(1, "Actor steps per iteration, after the warm-up.", ge=1)
    warm_up: float = option(0.1, "The share of the iterations in which only the critic learns.", ge=0, le=1)
    replay_size: int = option(100_000, "Transitions kept for replay.", ge=1)
    temperature: float = option(1.0, "The temperature of the actor's samples, which use no top-k or top-p.", gt=0)


class ArcherOptions(RolloutOptions, WeightOptions):
    start: Path | None = option(None, "An sft run or checkpoint to start from. Without one, train.sft.* trains it.")
    sft: FitOptions = FitOptions()
    archer: ActorCriticOptions = ActorCriticOptions()
