"""ToSCA's trainer: its options and its ablations. Algorithm 1 is in `loop.py`."""

from dataclasses import replace

from harness import ConfigError, Demand, Training
from harness.methods.tosca import choices
from harness.rl import ROLLOUT_ROLES, SERVER, rl_trainer, rollout_demand
from harness.trainers import dqn, ppo
from harness.trainers.ppo.options import PRESETS
from harness.trainers.tosca.options import RLOptions

NO_INTRINSIC = {"train.ppo.beta2": 0}
# The intrinsic reward is a reply's log-probability under its strategy, so it goes with the planner.
ABLATIONS = {"method.without=im": NO_INTRINSIC, "method.without=high-level": NO_INTRINSIC}


def _without(training: Training) -> str | None:
    """Another method may name this trainer, and have no ablations."""
    return getattr(training.method_options, "without", None)


def _demand(training: Training) -> Demand:
    if getattr(training.method_options, "strategy", None):
        raise ConfigError(
            "method.strategy takes the place of a trained planner. Train without it, and add --checkpoint."
        )
    if _without(training) == "high-level":
        return ppo.ppo_demand(training)
    if _without(training) == "low-level":
        return dqn.oracle_demand(training)
    if _without(training) == "im" and training.options.ppo.beta2:
        raise ConfigError("method.without=im leaves out the intrinsic reward, so train.ppo.beta2 must be 0.")
    choices(training.strategies)
    reference = ["responder"] * (training.options.weights == "full")
    return rollout_demand(training, ["planner", "responder", "responder"], ["planner", *reference])


@rl_trainer(
    "tosca",
    options=RLOptions,
    roles=ROLLOUT_ROLES | {"rollouts": replace(SERVER, unless="method.without=low-level")},
    presets=PRESETS | ABLATIONS,
    demand=_demand,
)
async def tosca(training: Training) -> None:
    """Hierarchical RL: DQN over strategies and token-level PPO over replies, from the same rollouts."""
    # The loops import torch, which listing plugins must not. One level alone is that level's baseline.
    if _without(training) == "high-level":
        from harness.trainers.ppo.loop import train
    elif _without(training) == "low-level":
        from harness.trainers.dqn.loop import train
    else:
        from harness.trainers.tosca.loop import train

    await train(training)
