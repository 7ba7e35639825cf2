"""ArCHer's trainer: its models, and its settings under each profile. The algorithm is in `loop.py`."""

from harness import ConfigError, DataError, Demand, Role, Training
from harness.rl import ROLLOUT_ROLES, SERVER, rl_trainer, rollout_budget, rollout_demand
from harness.trainers.archer.options import ArcherOptions

CRITIC = Role(
    "Embeds states and utterances for Q and V.", needs=("embed", "encoder"), default="FacebookAI/roberta-base"
)
QUICK = {
    "models.critic.name": "sentence-transformers/all-MiniLM-L6-v2",
    "train.sft.epochs": 1,
    "train.sft.turns": 384,
    "train.sft.batch_size": 16,
    "train.sft.learning_rate": 2e-3,
    "train.archer.batch_size": 16,
    "train.archer.critic_steps": 2,
    "train.archer.critic_learning_rate": 3e-4,
    "train.archer.actor_learning_rate": 2e-4,
    "train.archer.warm_up": 0.4,
}
FULL = {"train.sft.learning_rate": 5e-5, "train.archer.actor_learning_rate": 1e-5}


def _demand(training: Training) -> Demand:
    if training.start:
        kind = "lora" if (training.start / "responder" / "adapter_config.json").exists() else "full"
        if kind != training.options.weights:
            raise ConfigError(f"train.start was trained with train.weights={kind}, and ArCHer carries on in that form.")
    else:
        try:
            training.examples("train", 1)
        except DataError as error:
            advice = "ArCHer starts from SFT. Train sft on another task, and name its run with --set train.start=RUN."
            raise DataError(f"{error} {advice}") from error
    return rollout_demand(training, ["responder", "critic"], ["critic"])


@rl_trainer(
    "archer",
    options=ArcherOptions,
    roles=ROLLOUT_ROLES | {"critic": CRITIC, "rollouts": SERVER},
    presets={"profile=quick": QUICK, "train.weights=full": FULL},
    budget=lambda options: ("" if options.start else "SFT, then ") + rollout_budget(options),
    demand=_demand,
    starts_from="sft",
)
async def archer(training: Training) -> None:
    """Twin utterance-level Q and V from replay, and a REINFORCE actor that starts from SFT."""
    from harness.trainers.archer.loop import train  # imports torch, which listing plugins must not

    await train(training)
