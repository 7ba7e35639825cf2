"""The settings that trainers share. Default rates suit LoRA."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

from pydantic import field_validator, model_validator

from harness.core.options import Options, option
from harness.core.settings import SimulatorOptions
from harness.runs.trainer import NAMED_STARTS


class LoopOptions(Options):
    """For any trainer that runs on `Steps`."""

    validate_every: int = option(10, "Steps between validations, the best of which is kept.", ge=1)
    validation_turns: int = option(128, "Turns per validation; 0 keeps the last weights instead.", ge=0)
    save_every: int = option(5, "Steps between the snapshots that a run resumes from.", ge=1, execution=True)
    microbatch_tokens: int | None = option(
        None, "Tokens per pass in training: by default 2,048, or more where a GPU has room.", ge=1, execution=True
    )
    tensorboard: bool = option(False, "Also write the curves to train/tensorboard.", execution=True)
    wandb: bool = option(False, "Also send the curves to Weights & Biases.", execution=True)

    @model_validator(mode="after")
    def _dashboards_are_installed(self) -> Self:
        for name, title in (("tensorboard", "TensorBoard"), ("wandb", "Weights & Biases")):
            if getattr(self, name) and not find_spec(name):
                raise ValueError(f"train.{name} needs {title}. Run: pip install {name}")
        return self

    @property
    def least_pass_tokens(self) -> int:
        """What a pass must have room for."""
        return self.microbatch_tokens or 2048


class WeightOptions(LoopOptions):
    """For a trainer that forks a language model."""

    weights: Literal["lora", "full"] = option("lora", "Train LoRA adapters, or all weights.")
    lora_rank: int = option(16, "The rank of each adapter.", ge=1)
    lora_layers: int | None = option(None, "Adapt only this many of the top layers, which is faster.", ge=1)
    gradient_checkpointing: bool = option(False, "Recompute activations to save memory.", execution=True)

    @model_validator(mode="after")
    def _layers_need_lora(self) -> Self:
        if self.lora_layers and self.weights == "full":
            raise ValueError("train.lora_layers applies only with train.weights=lora")
        return self

    @property
    def rank(self) -> int | None:
        return self.lora_rank if self.weights == "lora" else None


class FitOptions(Options):
    epochs: int = option(3, "Passes over the training turns.", ge=1)
    turns: int | None = option(None, "Train on only this many turns, in whole dialogues.", ge=1)
    batch_size: int = option(64, "Turns per update.", ge=1)
    learning_rate: float = option(2e-4, "The peak learning rate.", gt=0)
    answer_tokens: int = option(256, "Longer answers are cut here, and get no end token.", ge=2)


class SupervisedOptions(FitOptions, WeightOptions):
    validate_every: int = option(50, "Updates between validations, the best of which is kept.", ge=1)
    validation_turns: int = option(512, "Turns per validation; 0 keeps the last weights instead.", ge=0)
    save_every: int = option(25, "Updates between the snapshots that a run resumes from.", ge=1, execution=True)


class WarmOptions(Options):
    turns: int = option(216, "Typical training turns that a warm start teaches.", ge=1)
    epochs: int = option(2, "Passes over them.", ge=1)
    batch_size: int = option(9, "Turns per update.", ge=1)
    learning_rate: float = option(2e-3, "The peak learning rate.", gt=0)


class RolloutOptions(LoopOptions):
    """For a trainer that plays episodes. These give every such trainer the same start and the same budget."""

    start: str = option(
        "auto", "A trained run's folder, warm, none, or auto: warm if the model does not follow strategies."
    )
    warm: WarmOptions = WarmOptions()
    target_kl: float = option(0.02, "The KL divergence per token by which an update moves the responder.", gt=0)
    iterations: int = option(200, "Rounds of rolling out and updating; 0 keeps the starting weights.", ge=0)
    turns_per_iteration: int = option(64, "Turns rolled out and rewarded in each.", ge=1)
    parallel_episodes: int = option(64, "The most episodes in play at once, over all processes.", ge=1)
    reply_tokens: int = option(128, "The most tokens in a rolled-out reply.", ge=1)
    simulator: SimulatorOptions = SimulatorOptions()

    @field_validator("start", mode="before")
    @classmethod
    def _as_text(cls, start: object) -> object:
        if isinstance(start, str) and start.lower() in NAMED_STARTS:
            return start.lower()
        if start == "":
            raise ValueError("train.start is empty. Give a run's folder, warm, none or auto")
        if isinstance(start, Path):
            return f"./{start}" if str(start).lower() in NAMED_STARTS else str(start)
        return "auto" if start is None else start

    @property
    def turns(self) -> int:
        """The budget of rewarded turns."""
        return self.iterations * self.turns_per_iteration


class DQNOptions(Options):
    learning_rate: float = option(2e-3, "The planner's peak learning rate.", gt=0)
    gamma: float = option(0.85, "Discount per turn.", ge=0, le=1)
    batch_size: int = option(64, "Transitions per update.", ge=1)
    updates: int = option(4, "Updates per iteration, once the replay holds a batch.", ge=1)
    replay_size: int = option(20_000, "Transitions kept for replay.", ge=1)
    target_every: int = option(10, "Updates between copies to the target network.", ge=1)
    centred: bool = option(True, "Learn each strategy's mean Q apart from the network. False takes the raw logits.")
    epsilon_start: float = option(1.0, "The chance of a random strategy at first.", ge=0, le=1)
    epsilon_end: float = option(0.05, "That chance from halfway on.", ge=0, le=1)

    @model_validator(mode="after")
    def _replay_holds_a_batch(self) -> Self:
        if self.replay_size < self.batch_size:
            raise ValueError("train.dqn.replay_size must be at least train.dqn.batch_size")
        if self.centred and self.batch_size < 2:
            raise ValueError("train.dqn.centred compares the states of a batch, so train.dqn.batch_size must exceed 1")
        return self


class PlannerOptions(RolloutOptions, WeightOptions):
    """For a trainer with a `Planner`."""

    dqn: DQNOptions = DQNOptions()

    def epsilon(self, step: int) -> float:
        """The chance of exploring: it falls linearly over the first half of training. Steps count from 1."""
        progress = min(1, (step - 1) / (self.iterations / 2))
        return self.dqn.epsilon_start + progress * (self.dqn.epsilon_end - self.dqn.epsilon_start)


class ActorOptions(RolloutOptions, WeightOptions):
    """For a trainer with an `Actor` alone."""

    learning_rate: float | None = option(None, "The responder's peak learning rate, in place of train.target_kl.", gt=0)
    temperature: float = option(0.7, "The temperature of rollouts, which use no top-k or top-p.", gt=0)
