"""ArCHer's settings.

The original collects about a thousand turns, then takes 50 critic and 3 actor steps of 256. Our defaults keep those
proportions at 64 turns an iteration.
"""

from harness import Options, option
from harness.rl import FitOptions, RolloutOptions, WeightOptions


class ActorCriticOptions(Options):
    critic_learning_rate: float = option(1e-5, "The encoder's and the heads' constant learning rate.", gt=0)
    actor_learning_rate: float | None = option(
        None, "The responder's constant rate, in place of train.target_kl.", gt=0
    )
    gamma: float = option(0.95, "Discount per turn.", ge=0, le=1)
    tau: float = option(0.1, "How far the target critic moves after each critic step.", gt=0, le=1)
    batch_size: int = option(64, "Transitions per step.", ge=1)
    critic_steps: int = option(12, "Critic steps per iteration.", ge=1)
    actor_steps: int = option(1, "Actor steps per iteration, after the warm-up.", ge=1)
    warm_up: float = option(0.1, "The share of the iterations in which only the critic learns.", ge=0, le=1)
    replay_size: int = option(100_000, "Transitions kept for replay.", ge=1)
    temperature: float = option(1.0, "The temperature of the actor's samples, which use no top-k or top-p.", gt=0)


class ArcherOptions(RolloutOptions, WeightOptions):
    start: str = option("auto", "An sft or archer run's folder, warm, none, or auto: SFT by train.sft.*.")
    sft: FitOptions = FitOptions()
    archer: ActorCriticOptions = ActorCriticOptions()
