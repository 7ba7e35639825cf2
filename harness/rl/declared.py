"""What the trainers' declarations share: roles, presets, and the sums behind `--dry-run`. It needs no torch."""

import math
from collections.abc import Mapping, Sequence

from harness.core.errors import ConfigError
from harness.core.plugins import Demand, Role
from harness.rl.curriculum import held_out
from harness.rl.options import RolloutOptions, WeightOptions
from harness.runs.trainer import Training

CRITIC_CALLS = 10  # PPDPP's rule samples this many assessments after each user turn

ENVIRONMENT = {
    "reward": Role("Scores each rolled-out reply.", needs=("generate|rate",)),
    "simulator": Role("Plays the user.", needs=("generate|replay",)),
}
SERVER = Role("Optional vLLM servers with the responder's base, to sample on.", needs=("rollouts",), optional=True)

QUICK_WEIGHTS = {"train.lora_rank": 8, "train.lora_layers": 8}
QUICK_ROLLOUTS = {
    "train.iterations": 10,
    "train.turns_per_iteration": 16,
    "train.parallel_episodes": 16,
    "train.reply_tokens": 32,
    "train.validate_every": 5,
    "train.validation_turns": 32,
    "train.save_every": 1,
}
PAPER_WEIGHTS = {"train.weights": "full", "train.gradient_checkpointing": True}
FULL_WEIGHTS = {"train.lora_layers": None}


def rollout_budget(options: RolloutOptions) -> str:
    weights = f", {options.weights} weights" if isinstance(options, WeightOptions) else ""
    turns = options.iterations * options.turns_per_iteration
    return f"{options.iterations} iterations of {options.turns_per_iteration} turns ({turns:,} rewarded turns){weights}"


def rollout_calls(training: Training, later_steps: int = 0) -> dict[str, int]:
    """A trainer that learns in `later_steps`, after all its rollouts, validates only in those."""
    options: RolloutOptions = training.options
    turns = options.iterations * options.turns_per_iteration
    unvalidated = options.iterations // options.validate_every if later_steps else 0
    validations = math.ceil((options.iterations + later_steps) / options.validate_every) - unvalidated
    calls = {"reward": turns + validations * len(held_out(training, options))}
    if not training.model("simulator", "").can("replay"):
        calls["simulator"] = turns * (1 + CRITIC_CALLS * (options.simulator.stop == "critic"))
    return calls


def demand(training: Training, calls: Mapping[str, int], trained: Sequence[str], copies: Sequence[str] = ()) -> Demand:
    options: WeightOptions = training.options
    return Demand(
        calls,
        trained,
        copies,
        options.rank,
        options.lora_layers,
        options.microbatch_tokens,
        options.gradient_checkpointing,
    )


def require_servable(training: Training) -> None:
    if "rollouts" in training.roles:
        training.server("rollouts")
        if training.options.weights != "lora":
            raise ConfigError("A running vLLM server can load only LoRA adapters, so rollouts need train.weights=lora.")
