"""The DQN baseline's trainer. The algorithm is in `loop.py`, and its offline form in `imitation.py`."""

from dataclasses import replace
from typing import Literal

from harness import Demand, Training, option
from harness.methods.tosca import choices
from harness.rl import ROLLOUT_ROLES, PlannerOptions, demand, rl_trainer, rollout_demand


class DqnOptions(PlannerOptions):
    reward: Literal["oracle", "imitation"] = option(
        "oracle", "Satisfaction in rollouts, or +1 for the corpus's strategy and -1 for another."
    )


def oracle_demand(training: Training) -> Demand:
    """A planner and its target network, over a frozen responder."""
    choices(training.strategies)
    return rollout_demand(training, ["planner"], ["planner"], each_turn=["responder"])


def _demand(training: Training) -> Demand:
    if training.options.reward == "oracle":
        return oracle_demand(training)
    choices(training.strategies)
    training.examples("train", 1)  # imitation needs references
    return demand(training, {}, ["planner"], ["planner"])


@rl_trainer(
    "dqn",
    options=DqnOptions,
    roles={name: replace(role, unless="train.reward=imitation") for name, role in ROLLOUT_ROLES.items()},
    demand=_demand,
)
async def dqn(training: Training) -> None:
    """DQN over strategies, from rollouts with a frozen responder or from the corpus's labels."""
    # The loops import torch, which listing plugins must not.
    if training.options.reward == "oracle":
        from harness.trainers.dqn.loop import train
    else:
        from harness.trainers.dqn.imitation import train

    await train(training)
