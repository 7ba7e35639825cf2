"""The files in a run's `comparisons/`: what they hold, and where they are kept."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from harness.core.hashing import digest
from harness.core.records import Format
from harness.core.storage import Versioned, cache_folder, can_write_in
from harness.runs.results.folder import RunFolder
from harness.runs.results.schema import Metric

Outcome = Literal["win", "tie", "lose"]


class Difference(Metric):
    """A comparison's metric. Where it is A − B, it has both sides' values and a test against zero."""

    a: float | None = None
    b: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    """By Holm's method, over the comparison's metrics that take a rank."""


class System(BaseModel):
    name: str
    model: str | None = None
    configuration: str
    """The same for every seed: a hash of the settings, or `reference`, or a floor's name."""
    runs: list[str]
    """A hash of each seed's settings."""
    replies: list[str] = []
    """A hash of each seed's replies, since a run that is made again may say other things."""
    seeds: list[int] = []
    flags: list[str] = []


class Comparison(Versioned):
    """A against B, in the shape of `metrics.json`. It is what `harness.compare` returns."""

    a: System
    b: System
    turns: str
    """The hash of the examples."""
    examples: int
    dialogues: int
    metrics: dict[str, Difference]
    judge: str | None = None
    """The signature of a judge's verdicts."""
    outcomes: dict[str, tuple[int, int, int]] = {}
    """A's wins, ties and losses in each dialogue, or in each cluster if the task groups its dialogues."""
    flags: dict[str, int] = {}
    """How many of the judge's verdicts carry each flag."""
    left_out: dict[str, str] = {}
    """The metrics that could not be compared, and why."""
    notes: list[str] = []
    file: Path | None = Field(default=None, exclude=True)


class Verdict(BaseModel):
    """The judge's answer on one order of a pair."""

    outcome: Outcome | None
    """For system A, wherever it stood. None if there is no verdict."""
    reason: str
    flags: list[str] = []
    format: Format | None = None
    """How the judge was held to its form."""


class JudgedPair(BaseModel):
    """One line of a comparison's verdicts."""

    id: str
    dialogue: str
    sha256: str
    """Of what the judge read, so that resuming never reuses a verdict on other words."""
    outcome: Outcome | None
    a_first: Verdict
    b_first: Verdict


def place_for_verdicts(run: RunFolder) -> Path:
    """Verdicts cost money, so those on a read-only run go to the cache folder."""
    return run.comparisons if keeps_comparisons(run) else _in_the_cache(run)


def keeps_comparisons(run: RunFolder) -> bool:
    """In someone else's run, a link could lead anywhere."""
    return not run.comparisons.is_symlink() and can_write_in(run.comparisons)


def comparison_files(run: RunFolder, pattern: str = "*.json") -> list[Path]:
    return [path for place in (run.comparisons, _in_the_cache(run)) for path in sorted(place.glob(pattern))]


def _in_the_cache(run: RunFolder) -> Path:
    path = run.path.resolve()
    return cache_folder() / "comparisons" / f"{path.name[:60]}-{digest(str(path))[:8]}"
