"""The three profiles. A plugin adds its own settings to one with `presets`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

QUICK_CAVEAT = "A quick run is too short to judge the method by."


@dataclass(frozen=True)
class Profile:
    help: str
    models: Mapping[str, str]
    subset: Mapping[str, Any] = field(default_factory=dict)
    """The turns to evaluate when the user sets no limit."""
    conversations: int | None = None
    """How many conversations to simulate when the user sets no limit."""


_FREE = {"reward": "local", "judge": "local", "simulator": "replay"}

PROFILES = {
    "quick": Profile(
        "Minutes on a laptop: a small model and 150 turns. Chosen when no model is named.",
        {"responder": "HuggingFaceTB/SmolLM2-135M-Instruct", **_FREE},
        # Five turns from each of 30 dialogues: fewer dialogues would not support an interval.
        {"limit": 150, "task.turns_per_dialogue": 5},
        conversations=15,  # 150 replies, at ten rounds each
    ),
    "standard": Profile("Your model, every turn, and LoRA training. Chosen by --model.", _FREE),
    "tosca-paper": Profile(
        "The ToSCA paper's models and settings, training all weights. Name --reward and --simulator.",
        {
            "responder": "meta-llama/Llama-3.1-8B-Instruct",
            "planner": "meta-llama/Llama-3.2-1B-Instruct",
            "judge": "local",
        },
    ),
}
