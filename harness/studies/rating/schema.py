"""The contents of a rating folder's `key.json` and `ratings.json`."""

from pathlib import Path

from pydantic import BaseModel, Field

from harness.core.records import Sample
from harness.core.storage import Versioned
from harness.metrics.agreement import Agreement, Correlation
from harness.runs.results.schema import Metric

KEY = "key.json"
RATINGS = "ratings.json"
SHEETS = "sheets"


class Origin(BaseModel):
    """Whose replies some items are."""

    run: str
    """The run's folder, relative to the key."""
    replicate: str | None
    """The hash of its settings and seed. None for the reference."""
    model: str | None = None
    reward: str | None = None
    flags: list[str] = []


class Item(BaseModel):
    system: str
    sample: Sample


class Key(Versioned):
    systems: dict[str, Origin]
    items: dict[str, Item]
    """By the code that the sheets show."""
    notes: list[str] = []


class Rated(Metric):
    """The mean over replies of each one's mean over its raters."""

    ratings: int
    std: float | None
    """Of the single ratings."""
    trimmed: float | None
    """The same mean without each reply's highest and lowest rating, over the replies that have three or more."""
    trimmed_n: int


class Ratings(Versioned):
    items: int
    raters: dict[str, int]
    """How many items each one rated."""
    systems: dict[str, dict[str, Rated]]
    agreement: dict[str, Agreement]
    models: dict[str, dict[str, Correlation]]
    """By judge, then by dimension."""
    notes: list[str]
    file: Path | None = Field(default=None, exclude=True)
