"""PPO's settings, which are also those of ToSCA's low level."""

import math
from typing import Literal

from harness import Options, option
from harness.rl import RolloutOptions, WeightOptions

# The rates are the ToSCA paper's Table 11, except for 9e-6, which is OpenRLHF's.
PRESETS: dict[str, dict[str, object]] = {
    "profile=tosca-paper": {
        "train.ppo.satisfaction": "dense",
        "train.ppo.gae_lambda": 0.95,
        "train.ppo.average": "replies",
        "train.ppo.centred": False,
    },
    "train.weights=full": {
        "train.ppo.critic_learning_rate": 9e-6,
        "train.ppo.head_learning_rate": 9e-4,
    },
    "profile=tosca-paper train.weights=full": {
        "train.ppo.actor_learning_rate": 9e-7,
        "train.ppo.critic_learning_rate": 9e-4,
    },
}


class PPOOptions(Options):
    actor_learning_rate: float | None = option(None, "The responder's peak rate, in place of train.target_kl.", gt=0)
    critic_learning_rate: float = option(5e-5, "The critic backbone's peak learning rate.", gt=0)
    head_learning_rate: float = option(1e-4, "The value head's peak learning rate.", gt=0)
    temperature: float = option(0.7, "The temperature of rollouts, which use no top-k or top-p.", gt=0)
    gamma: float = option(1.0, "Discount per token.", ge=0, le=1)
    gae_lambda: float = option(1.0, "Lambda of generalised advantage estimation.", ge=0, le=1)
    clip: float = option(0.2, "How far the probability ratio may move.", gt=0)
    value_clip: float = option(0.2, "How far a value may move.", gt=0)
    epochs: int = option(1, "Passes over each iteration's replies.", ge=1)
    batch_size: int = option(64, "Replies per update.", ge=1)
    beta1: float = option(0.01, "The weight of the KL penalty.", ge=0)
    beta2: float = option(0.01, "The weight of the intrinsic reward.", ge=0)
    satisfaction: Literal["terminal", "dense"] = option(
        "terminal", "Pay satisfaction on the last token, or on every token as the paper does."
    )
    average: Literal["tokens", "replies"] = option(
        "tokens", "Weigh each token alike in the actor's loss, or each reply as the authors' code does."
    )
    intrinsic: Literal["surprisal", "logprob"] = option(
        "surprisal", "The intrinsic reward: -log p as in the authors' code, or log p as in their equation 11."
    )
    centred: bool = option(True, "Subtract each batch's mean from the intrinsic reward, or it also pays for length.")


class ResponderOptions(RolloutOptions, WeightOptions):
    ppo: PPOOptions = PPOOptions()

    @property
    def ppo_updates(self) -> int:
        return self.iterations * self.ppo.epochs * math.ceil(self.turns_per_iteration / self.ppo.batch_size)
