"""Which runs are seeds of one configuration."""

from collections.abc import Sequence
from typing import Any, Protocol

from harness.core.hashing import digest
from harness.runs.results.schema import RunConfig

NOT_OF_THE_SYSTEM: Any = {
    "seed": True,
    "score": True,
    "plugins": True,
    "models": {"judge"},
    "checkpoint": {"sha256": True, "train": {"seed"}},
    "code": True,
}


def configuration(config: RunConfig) -> dict[str, Any]:
    """All that shaped a run's replies, apart from chance.

    Chance may also decide which files a plugin opens, so `results.versions` compares those one by one.
    """
    settings = config.settings
    # A run without `code` kept the hashes of its own method and trainer among its plugins.
    own = [plugin for plugin in settings.plugins if plugin["name"].startswith(("method ", "trainer "))]
    code = settings.code.model_dump(exclude={"scoring", "read"}) if settings.code else own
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


class Answered(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def response(self) -> str: ...


def replies_id(samples: Sequence[Answered]) -> str:
    return digest([[sample.id, sample.response] for sample in samples])[:12]
