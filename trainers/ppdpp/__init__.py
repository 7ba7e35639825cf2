"""PPDPP's trainer. Its two phases are in `labels.py` and `loop.py`."""

from harness import ConfigError, Demand, Training
from harness.rl import ROLLOUT_ROLES, require_whole_groups, rl_trainer, rollout_budget, rollout_demand
from harness.trainers.ppdpp.options import PpdppOptions

# MiniLM has a sixteenth of RoBERTa-large's weights, and takes the rates that are usual at its size.
QUICK = {
    "train.sft.epochs": 2,
    "train.sft.turns": 512,
    "train.sft.validation_turns": 128,
    "train.sft.learning_rate": 1e-4,
    "train.learning_rate": 2e-5,
}


def _budget(options: PpdppOptions) -> str:
    return "The corpus's labels, then " * bool(options.sft.epochs) + rollout_budget(options, weights=False)


def _demand(training: Training) -> Demand:
    if not training.strategies:
        raise ConfigError("PPDPP's planner chooses among a task's strategies, and this task has none.")
    require_whole_groups(training.options, 1, episodes=True)
    return rollout_demand(training, ["planner"], each_turn=["responder"])


@rl_trainer(
    "ppdpp",
    options=PpdppOptions,
    roles=ROLLOUT_ROLES,
    presets={"profile=quick": QUICK},
    budget=_budget,
    demand=_demand,
    starts_from="ppdpp",
)
async def ppdpp(training: Training) -> None:
    """Cross-entropy on the corpus's strategies, then REINFORCE on whole episodes. The responder stays frozen."""
    from harness.trainers.ppdpp.loop import train  # imports torch, which listing plugins must not

    await train(training)
