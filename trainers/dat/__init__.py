"""DAT's trainer: its models, and its settings under each profile. The algorithm is in `loop.py`."""

from dataclasses import replace

from harness import Demand, Training
from harness.rl import ROLLOUT_ROLES, rl_trainer, rollout_budget, rollout_demand
from harness.trainers.dat.options import DatOptions

QUICK = {
    "train.cloning.turns": 48,
    "train.cloning.epochs": 2,
    "train.td3.updates": 200,
}
PAPER = {"train.td3.critic_learning_rate": 1e-5, "train.td3.actor_learning_rate": 1e-6}


def _demand(training: Training) -> Demand:
    """Cloning passes back through every layer, as an adapter of the least rank would."""
    options: DatOptions = training.options
    needed = rollout_demand(training, ["responder"], later_steps=options.td3.steps)
    return replace(needed, lora_rank=1, top_layers=None, recompute=False)


@rl_trainer(
    "dat",
    options=DatOptions,
    roles=ROLLOUT_ROLES,
    presets={"profile=quick": QUICK, "profile=tosca-paper": PAPER},
    budget=lambda options: f"{rollout_budget(options, weights=False)}, then {options.td3.updates:,} TD3 updates",
    demand=_demand,
)
async def dat(training: Training) -> None:
    """Self-cloning, rollouts under random prefixes, then offline TD3. The language model stays frozen."""
    from harness.trainers.dat.loop import train  # imports torch, which listing plugins must not

    await train(training)
