"""ArCHer's trainer: its models, and its settings under each profile. The algorithm is in `loop.py`."""

from harness import DataError, Demand, Role, Training
from harness.rl import ROLLOUT_ROLES, SERVER, rl_trainer, rollout_budget, rollout_demand
from harness.trainers.archer.options import ArcherOptions

CRITIC = Role(
    "Embeds states and utterances for Q and V.", needs=("embed", "encoder"), default="FacebookAI/roberta-base"
)
QUICK = {
    "models.critic.name": "sentence-transformers/all-MiniLM-L6-v2",
    "train.reply_tokens": 45,  # the others' 32, and 13 for the strategy and the headings
    "train.sft.epochs": 1,
    "train.sft.turns": 384,
    "train.sft.batch_size": 4,  # with fewer updates, half of the rollouts break the form
    "train.sft.learning_rate": 2e-3,
    "train.archer.batch_size": 16,
    "train.archer.critic_steps": 2,
    "train.archer.critic_learning_rate": 3e-4,
    "train.archer.warm_up": 0.4,
}
# SFT is part of this algorithm, so the paper's profile keeps it.
PAPER = {"train.start": "auto"}
FULL = {"train.sft.learning_rate": 5e-5}


def _begin(training: Training) -> None:
    from harness.trainers.archer.start import begin  # imports torch, which listing plugins must not

    begin(training)


def _demand(training: Training) -> Demand:
    if training.options.start == "auto":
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
    presets={"profile=quick": QUICK, "profile=tosca-paper": PAPER, "train.weights=full": FULL},
    budget=lambda options: "SFT, then " * (options.start == "auto") + rollout_budget(options),
    demand=_demand,
    starts_from=("sft", "archer"),
    begin=_begin,
)
async def archer(training: Training) -> None:
    """Twin utterance-level Q and V from replay, and a REINFORCE actor that starts from SFT."""
    from harness.trainers.archer.loop import train  # imports torch, which listing plugins must not

    await train(training)
