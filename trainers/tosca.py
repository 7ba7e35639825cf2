"""ToSCA's trainer: its models, and its settings under each profile. The loop is in `_loop.py`."""

from harness import Role, Training, trainer
from harness.trainers._options import RLOptions

QUICK = {
    "train.iterations": 10,
    "train.turns_per_iteration": 16,
    "train.parallel_episodes": 16,
    "train.reply_tokens": 32,
    "train.lora_rank": 8,
    "train.lora_layers": 8,
    "train.validate_every": 5,
    "train.validation_turns": 32,
    "train.save_every": 1,
    "train.dqn.learning_rate": 1e-3,
    "train.dqn.batch_size": 8,
    "train.dqn.updates": 2,
    "train.ppo.actor_learning_rate": 2e-3,
}
# Table 11 of the paper, except for the critic's backbone, which takes OpenRLHF's default.
FULL_FINE_TUNING = {
    "train.lora_layers": None,
    "train.dqn.learning_rate": 5e-6,
    "train.ppo.actor_learning_rate": 9e-7,
    "train.ppo.critic_learning_rate": 9e-6,
    "train.ppo.head_learning_rate": 9e-4,
}
AS_PUBLISHED = {
    "train.weights": "full",
    "train.dqn.epsilon_start": 0,
    "train.dqn.epsilon_end": 0,
    "train.ppo.satisfaction": "dense",
}


@trainer(
    "tosca",
    options=RLOptions,
    roles={
        "reward": Role("Scores each rolled-out reply.", needs=("generate|rate",)),
        "simulator": Role("Plays the user.", needs=("generate|replay",)),
    },
    presets={
        "profile=quick": QUICK,
        "profile=tosca-paper": AS_PUBLISHED,
        "train.weights=full": FULL_FINE_TUNING,
        "profile=tosca-paper train.weights=full": {"train.ppo.critic_learning_rate": 9e-4},
    },
    budget=lambda options: (
        f"{options.iterations} iterations of {options.turns_per_iteration} turns "
        f"({options.iterations * options.turns_per_iteration:,} rewarded turns), {options.weights} weights"
    ),
)
async def tosca(training: Training) -> None:
    """Hierarchical RL: DQN over strategies and token-level PPO over replies, from the same rollouts."""
    from harness.trainers._loop import train  # imports torch, which listing plugins must not

    await train(training)
