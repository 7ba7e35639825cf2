"""The contents of `config.json`, `metrics.json` and `floors.json`."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from harness.plugins import Better
from harness.runs.files import Versioned


class Turns(BaseModel):
    """The evaluated turns, and how many the split has."""

    count: int
    available: int
    sha256: str


class Settings(BaseModel):
    """All that shapes the result. Outputs made elsewhere have a `source` and no profile."""

    method: dict[str, Any]
    task: dict[str, Any]
    split: str | None
    turns: Turns
    strategies: list[str]
    profile: str | None = None
    seed: int | None = None
    models: dict[str, dict[str, Any]] = {}
    decoding: dict[str, Any] | None = None
    train: dict[str, Any] | None = None
    checkpoint: dict[str, Any] | None = None
    source: dict[str, Any] | None = None
    score: dict[str, Any] = {}
    plugins: list[dict[str, str]] = []


class Provenance(BaseModel):
    """What a reader should know about the data and the training, kept so that scoring again repeats it."""

    notes: list[str] = []
    flags: list[str] = []
    reward: str | None = None


class RunConfig(Versioned):
    name: str
    settings: Settings
    execution: dict[str, Any] = {}
    provenance: Provenance = Provenance()


class Metric(BaseModel):
    """A score with its 95% interval. A value of None means that the metric does not apply."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    unscored: int
    flags: list[str]
    signature: str
    better: Better


class Result(Versioned):
    """A finished run: `metrics.json`, and what `harness.run` returns."""

    examples: int
    dialogues: int
    metrics: dict[str, Metric]
    floors: dict[str, dict[str, Metric]] = {}
    """The model-free methods' metrics on the same turns."""
    flags: dict[str, int] = {}
    """How many turns carry each flag."""
    usage: dict[str, int] = {}
    """The method's calls and tokens, cached or not."""
    notes: list[str] = []
    folder: Path | None = Field(default=None, exclude=True)


class FloorReply(BaseModel):
    response: str
    strategy: str | None


class Floors(Versioned):
    replies: dict[str, dict[str, FloorReply]]
    """By floor, then by turn id."""
