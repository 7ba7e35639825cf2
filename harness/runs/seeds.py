"""Which runs are seeds of one configuration."""

from collections.abc import Sequence
from typing import Any

from harness.hashing import digest
from harness.records import Sample
from harness.runs.schema import RunConfig

NOT_OF_THE_SYSTEM: Any = {
    "seed": True,
    "score": True,
    "plugins": True,
    "models": {"judge"},
    "checkpoint": {"sha256": True, "train": {"seed"}},
}


def configuration(config: RunConfig) -> dict[str, Any]:
    """All that shaped a run's replies, apart from chance."""
    settings = config.settings
    code = [plugin for plugin in settings.plugins if plugin["name"].startswith(("method ", "trainer "))]
    return settings.model_dump(mode="json", exclude=NOT_OF_THE_SYSTEM) | {
        "code": code,
        "reward": config.provenance.reward,
    }


def configuration_id(config: RunConfig) -> str:
    return digest(configuration(config))[:12]


def replicate_id(config: RunConfig) -> str:
    """Runs with the same one are copies of each other, and count once."""
    settings = config.settings
    return digest([configuration(config), settings.seed, (settings.checkpoint or {}).get("sha256")])[:12]


def replies_id(samples: Sequence[Sample]) -> str:
    return digest([[sample.id, sample.response] for sample in samples])[:12]
