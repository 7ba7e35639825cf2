"""The PPO baseline's trainer. The algorithm is in `loop.py`."""

from harness import Demand, Training, option
from harness.rl import rl_trainer, rollout_demand
from harness.trainers.ppo.options import PRESETS, PPOOptions, ResponderOptions


class WithoutIntrinsic(PPOOptions):
    beta2: float = option(0.0, "The weight of the intrinsic reward.", ge=0)


class PpoOptions(ResponderOptions):
    ppo: WithoutIntrinsic = WithoutIntrinsic()


def ppo_demand(training: Training) -> Demand:
    """An actor and a critic and, under full weights, a reference."""
    return rollout_demand(training, ["responder", "responder"], ["responder"] * (training.options.weights == "full"))


@rl_trainer("ppo", options=PpoOptions, presets=PRESETS, demand=ppo_demand)
async def ppo(training: Training) -> None:
    """Token-level PPO over replies, with no strategy and no intrinsic reward."""
    from harness.trainers.ppo.loop import train  # imports torch, which listing plugins must not

    await train(training)
