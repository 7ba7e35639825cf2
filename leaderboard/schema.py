"""What `harness leaderboard --json` writes."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.comparing.schema import Difference, System
from harness.runs.schema import Metric


class Row(BaseModel):
    """`metrics` is keyed by the board's columns, and each column has one signature."""

    name: str
    metrics: dict[str, Metric]
    is_floor: bool = False
    model: str | None = None
    seed: int | None = None
    flagged_turns: dict[str, int] = {}
    folder: Path | None = None
    turns: int = 0
    configuration: str | None = None


class Aggregate(Row):
    """The mean of one configuration's seeds. Its counts are totals."""

    folders: list[Path]
    deviations: dict[str, float]
    """Each column's standard deviation over the seeds."""
    partial: dict[str, int] = {}
    """For a column that only some of the seeds have a value in, how many."""


class Match(BaseModel):
    """A judge's verdicts on two runs, from A's side."""

    a: System
    b: System
    judge: str
    pairs: int
    metrics: dict[str, Difference]
    file: Path | None


class Rating(BaseModel):
    system: System
    rating: Metric


class Board(BaseModel):
    title: str
    examples: int
    protocol: dict[str, Any]
    """The settings that keep this board apart from others on the same turns."""
    columns: list[str]
    rows: list[Row]
    aggregates: list[Aggregate] = []
    comparisons: list[Match] = []
    ratings: list[list[Rating]] = []
    """A list for each set of systems that one judge's verdicts connect."""
    sort: str = ""

    def ranked(self) -> list[Row]:
        """The rows, with each configuration's seeds as one."""
        pooled = {row.configuration for row in self.aggregates}
        return self.in_order([*(row for row in self.rows if row.configuration not in pooled), *self.aggregates])

    def in_order(self, rows: list[Row]) -> list[Row]:
        return sorted(rows, key=lambda row: _rank(row.metrics.get(self.sort)))


def _rank(metric: Metric | None) -> float:
    if metric is None or metric.value is None:
        return float("inf")
    return metric.value if metric.better == "lower" else -metric.value
