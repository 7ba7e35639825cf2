"""The trainers of ToSCA and of its two levels alone, with their settings under each profile. The loop is `_loop.py`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from harness import ConfigError, Demand, Training, option, trainer
from harness.methods.tosca import choices
from harness.rl.declared import (
    ENVIRONMENT,
    FULL_WEIGHTS,
    PAPER_WEIGHTS,
    QUICK_ROLLOUTS,
    QUICK_WEIGHTS,
    SERVER,
    demand,
    require_servable,
    rollout_budget,
    rollout_calls,
)
from harness.rl.options import PlannerOptions, PPOOptions, ResponderOptions, RLOptions

Presets = Mapping[str, Mapping[str, object]]

QUICK, PAPER, FULL = "profile=quick", "profile=tosca-paper", "train.weights=full"
COMMON: Presets = {QUICK: QUICK_ROLLOUTS | QUICK_WEIGHTS, PAPER: PAPER_WEIGHTS, FULL: FULL_WEIGHTS}
# Under full fine-tuning these are the paper's Table 11, except for the critic's backbone, which is OpenRLHF's default.
HIGH_LEVEL: Presets = {
    QUICK: {"train.dqn.learning_rate": 1e-3, "train.dqn.batch_size": 8, "train.dqn.updates": 2},
    PAPER: {"train.dqn.epsilon_start": 0, "train.dqn.epsilon_end": 0},
    FULL: {"train.dqn.learning_rate": 5e-6},
}
LOW_LEVEL: Presets = {
    QUICK: {"train.ppo.actor_learning_rate": 2e-3},
    PAPER: {"train.ppo.satisfaction": "dense"},
    FULL: {
        "train.ppo.actor_learning_rate": 9e-7,
        "train.ppo.critic_learning_rate": 9e-6,
        "train.ppo.head_learning_rate": 9e-4,
    },
    f"{PAPER} {FULL}": {"train.ppo.critic_learning_rate": 9e-4},
}
NO_INTRINSIC = {"train.ppo.beta2": 0}
# The intrinsic reward is a reply's log-probability under its strategy, so it goes with the planner.
ABLATIONS = {"method.without=im": NO_INTRINSIC, "method.without=high-level": NO_INTRINSIC}


class DqnOptions(PlannerOptions):
    reward: Literal["oracle", "imitation"] = option(
        "oracle", "Satisfaction in rollouts, or +1 for the corpus's strategy and -1 for another."
    )


class WithoutIntrinsic(PPOOptions):
    beta2: float = option(0.0, "The weight of the intrinsic reward.", ge=0)


class PpoOptions(ResponderOptions):
    ppo: WithoutIntrinsic = WithoutIntrinsic()


def _merged(*tables: Presets) -> dict[str, dict[str, object]]:
    merged: dict[str, dict[str, object]] = {}
    for table in tables:
        for condition, defaults in table.items():
            merged.setdefault(condition, {}).update(defaults)
    return merged


def _levels(training: Training) -> tuple[bool, bool]:
    """Whether a planner is trained, and whether a responder is."""
    options, without = training.options, getattr(training.method_options, "without", None)
    plans = isinstance(options, PlannerOptions) and without != "high-level"
    return plans, isinstance(options, ResponderOptions) and without != "low-level"


def _demand(training: Training) -> Demand:
    plans, responds = _levels(training)
    if getattr(training.method_options, "without", None) == "im" and training.options.ppo.beta2:
        raise ConfigError("method.without=im leaves out the intrinsic reward, so train.ppo.beta2 must be 0.")
    if plans:
        choices(training.strategies)
    require_servable(training)
    calls = rollout_calls(training) if "reward" in training.roles else {}
    calls |= {"responder": calls["reward"]} if calls and not responds else {}
    keeps_reference = responds and training.options.weights == "full"
    trained, copies = ["planner"] * plans + ["responder"] * 2 * responds, ["planner"] * plans
    return demand(training, calls, trained, copies + ["responder"] * keeps_reference)


async def _train(training: Training) -> None:
    from harness.trainers.tosca.loop import train  # imports torch, which listing plugins must not

    await train(training, *_levels(training))


@trainer(
    "tosca",
    options=RLOptions,
    roles=ENVIRONMENT | {"rollouts": replace(SERVER, unless="method.without=low-level")},
    presets=_merged(COMMON, HIGH_LEVEL, LOW_LEVEL, ABLATIONS),
    budget=rollout_budget,
    demand=_demand,
    distributed=True,
)
async def tosca(training: Training) -> None:
    """Hierarchical RL: DQN over strategies and token-level PPO over replies, from the same rollouts."""
    await _train(training)


@trainer(
    "dqn",
    options=DqnOptions,
    roles={name: replace(role, unless="train.reward=imitation") for name, role in ENVIRONMENT.items()},
    presets=_merged(COMMON, HIGH_LEVEL),
    budget=rollout_budget,
    demand=_demand,
    distributed=True,
)
async def dqn(training: Training) -> None:
    """DQN over strategies, from rollouts with a frozen responder or from the corpus's labels."""
    if training.options.reward == "oracle":
        await _train(training)
    else:
        from harness.trainers.dqn.imitation import train

        await train(training)


@trainer(
    "ppo",
    options=PpoOptions,
    roles=ENVIRONMENT | {"rollouts": SERVER},
    presets=_merged(COMMON, LOW_LEVEL),
    budget=rollout_budget,
    demand=_demand,
    distributed=True,
)
async def ppo(training: Training) -> None:
    """Token-level PPO over replies, with no strategy and no intrinsic reward."""
    await _train(training)
