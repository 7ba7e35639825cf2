"""GRPO's trainer. The algorithm is in `loop.py`."""

from harness import Demand, Training
from harness.rl import actor_demand, require_whole_groups, rl_trainer
from harness.trainers.grpo.options import GrpoOptions


def _demand(training: Training) -> Demand:
    options: GrpoOptions = training.options
    require_whole_groups(options, options.group_size, episodes=options.group == "episodes")
    return actor_demand(training)


@rl_trainer("grpo", options=GrpoOptions, demand=_demand)
async def grpo(training: Training) -> None:
    """PPO's clipped loss on advantages within groups of replies or of episodes, with a KL term and no critic."""
    from harness.trainers.grpo.loop import train  # imports torch, which listing plugins must not

    await train(training)
