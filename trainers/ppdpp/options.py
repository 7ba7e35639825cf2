"""PPDPP's settings. The rates are the paper's, for RoBERTa-large."""

from harness import Options, option
from harness.rl import RolloutOptions, WeightOptions


class LabelOptions(Options):
    epochs: int = option(10, "Passes over the labelled training turns; 0 leaves this phase out.", ge=0)
    turns: int | None = option(None, "Learn from only this many of them.", ge=1)
    batch_size: int = option(16, "Turns per update.", ge=1)
    learning_rate: float = option(6e-6, "The peak learning rate.", gt=0)
    validation_turns: int = option(512, "Labelled turns whose macro F1 chooses the epoch.", ge=1)


class PpdppOptions(RolloutOptions, WeightOptions):
    """The kind of weights is that of the responder's warm start. The planner is always trained in full."""

    sft: LabelOptions = LabelOptions()
    learning_rate: float = option(1e-6, "The planner's learning rate in REINFORCE.", gt=0)
    gamma: float = option(0.999, "Discount per turn.", ge=0, le=1)
    temperature: float = option(0.7, "The responder's temperature in rollouts.", ge=0)
