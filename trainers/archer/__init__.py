"""ArCHer's trainer: its models and its settings under each profile. The loop is `_archer.py`.

The original collects about a thousand turns, then takes 50 critic and 3 actor steps of 256. Our defaults keep those
proportions at 64 turns an iteration.
"""

from pathlib import Path

from harness import ConfigError, Demand, Options, Role, Training, option
from harness.rl import ROLLOUT_ROLES, SERVER, rl_trainer, rollout_budget, rollout_demand
from harness.rl.options import FitOptions, RolloutOptions, WeightOptions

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


def _demand(training: Training) -> Demand:
    if training.start:
        kind = "lora" if (training.start / "responder" / "adapter_config.json").exists() else "full"
        if kind != training.options.weights:
            raise ConfigError(f"train.start was trained with train.weights={kind}, and ArCHer carries on in that form.")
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
