"""What `harness leaderboard --json` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from harness.engine.context import FALLBACK
from harness.leaderboard.cells import beats, ceiling_notes, detailed, model_names, seeds_text, short_name
from harness.metrics.paired import Measured, Tests, paired_tests
from harness.runs.results.eligibility import takes_a_rank
from harness.runs.results.schema import Metric
from harness.studies.comparing.schema import Difference, System

WIN_RATE = "win_rate"


class Standing(BaseModel):
    """Rows with one rank cannot be told apart. `first` to `last` are the places that this one could hold."""

    rank: int
    first: int
    last: int


class BoardRow(BaseModel):
    """`metrics` is keyed by the board's columns, and each column has one signature."""

    name: str
    metrics: dict[str, Metric]
    is_floor: bool = False
    model: str | None = None
    seed: int | None = None
    flagged_turns: dict[str, int] = {}
    remarks: list[str] = Field(default=[], exclude=True)
    """The flags among those that are no fallbacks."""
    folder: Path | None = None
    turns: int = 0
    configuration: str | None = None
    system: str = Field(default="", exclude=True)
    """The same for one method and its settings, whoever played its user."""
    variant: str = ""
    """What tells it from other rows with its name and model."""
    family: str = "floor"
    usage: dict[str, int] = {}
    """Calls and tokens over all its turns. Empty where they are unknown."""
    budget: str = ""
    """How much it was trained, in words."""
    learning: list[str] = Field(default=[], exclude=True)
    """Whether its training beat its start, and any sign that it collapsed or gamed its reward."""
    win_rate: float | None = None
    """The percentage of other rows that it beats in a metric, as the mean over `win_rate_metrics` of them."""
    win_rate_metrics: int = 0
    standings: dict[str, Standing] = {}
    """For each column in which it can be ranked, and for `win_rate`."""
    measured: dict[str, list[Measured]] = Field(default={}, exclude=True)
    """For paired tests, each seed's score in each column."""

    @property
    def flags(self) -> list[str]:
        return list(dict.fromkeys(flag for metric in self.metrics.values() for flag in metric.flags))

    @property
    def label(self) -> str:
        return detailed(self.name, self.variant)

    def competes_in(self, column: str) -> bool:
        """Whether it has a score there that may take a rank."""
        return self.value(column) is not None and takes_a_rank(self.metrics[column].flags)

    def is_testable(self, column: str) -> bool:
        seeds = self.measured.get(column, [])
        return bool(seeds) and all(seed.shifts for seed in seeds)

    def rank_text(self, column: str) -> str:
        return str(self.standings[column].rank) if column in self.standings else "–"

    def value(self, column: str) -> float | None:
        return self.metrics[column].value if column in self.metrics else None

    def per_turn(self, *counts: str) -> float | None:
        return sum(self.usage.get(count, 0) for count in counts) / self.turns if self.usage else None

    @property
    def calls(self) -> float | None:
        return self.per_turn("calls")

    @property
    def tokens(self) -> float | None:
        return self.per_turn("prompt_tokens", "completion_tokens")

    @property
    def fallback_rate(self) -> float | None:
        """In percent. Outputs made elsewhere do not say how they were made."""
        return 100 * self.flagged_turns.get(FALLBACK, 0) / self.turns if self.usage else None


class Aggregate(BoardRow):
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
    task: str
    turns: str
    """Equal for boards on the same examples with the same simulated user."""
    examples: int
    protocol: dict[str, Any]
    """The settings that keep this board apart from others on the same turns."""
    cast: dict[str, str] = {}
    """In an environment: the model in each of its roles, and the users' personas."""
    contest: str = Field(default="", exclude=True)
    """Equal for boards that differ only in their cast."""
    columns: list[str]
    namesakes: dict[str, str] = {}
    """For a column that holds another definition of a metric, the column with that metric's plain name."""
    rows: list[BoardRow]
    aggregates: list[Aggregate] = []
    comparisons: list[Match] = []
    ratings: list[list[Rating]] = []
    """A list for each set of systems that one judge's verdicts connect."""
    sort: str = ""
    """Its main metric, which figures show. Unless the rows are `by_win_rate`, they are in its order."""
    by_win_rate: bool = False
    win_rate_columns: list[str] = []
    finding: str = ""
    apart: str = ""
    """Why these runs are not on the task's largest board."""
    notes: list[str] = []
    """Why some of its columns or rows stand apart."""

    @property
    def order(self) -> str:
        return WIN_RATE if self.by_win_rate else self.sort

    def model_names(self) -> dict[str, str]:
        return model_names(row.model for row in self.rows)

    def ceilings(self, columns: Sequence[str]) -> list[str]:
        """What people's own replies get in those of these columns that they bound."""
        return ceiling_notes(
            (short_name(each), row.metrics[each]) for row in self.rows for each in columns if each in row.metrics
        )

    def ranked(self) -> list[BoardRow]:
        """The rows, with each configuration's seeds as one. Of a run and its copy, the better scored stands."""
        pooled = {row.configuration for row in self.aggregates}
        distinct = {(row.configuration, row.name): row for row in sorted(self.rows, key=lambda row: len(row.metrics))}
        single = (row for row in self.rows if row is distinct[row.configuration, row.name])
        return self.in_order([*(row for row in single if row.configuration not in pooled), *self.aggregates])

    def system_label(self, system: System) -> str:
        """With its model and seeds, where the judged systems differ in those."""
        judged = [side for match in self.comparisons for side in (match.a, match.b) if side.model]
        model = system.model if len({side.model for side in judged}) > 1 else None
        has_seeds = system.seeds and len({seed for side in judged for seed in side.seeds}) > 1
        return detailed(system.name, model, has_seeds and seeds_text(system.seeds))

    def match_label(self, match: Match) -> str:
        return f"{self.system_label(match.a)} against {self.system_label(match.b)}"

    def scored_columns(self) -> list[str]:
        return [column for column in self.columns if any(row.value(column) is not None for row in self.rows)]

    def example(self, column: str) -> Metric:
        """One of a column's scores, for its signature and direction."""
        return next(row.metrics[column] for row in self.rows if column in row.metrics)

    def is_behind_a_floor(self, row: BoardRow, column: str) -> bool:
        floors = (other.metrics.get(column) for other in self.rows if other.is_floor)
        return not row.is_floor and not all(beats(row.metrics[column], floor) for floor in floors)

    def in_order(self, rows: list[BoardRow]) -> list[BoardRow]:
        """Best first, with the scores that take no rank after those that do."""
        columns = self.definitions_of(self.sort)
        rows = sorted(rows, key=lambda row: [_order(row.metrics.get(column)) for column in columns])
        pooled = {row.configuration: row.win_rate for row in self.aggregates}

        def win_rate(row: BoardRow) -> float:
            return -1 if (rate := pooled.get(row.configuration, row.win_rate)) is None else rate

        return sorted(rows, key=win_rate, reverse=True) if self.by_win_rate else rows

    def definitions_of(self, metric: str) -> list[str]:
        """Its own column, and those of its other definitions."""
        return [metric, *(column for column, plain in self.namesakes.items() if plain == metric)]


def compare_rows(rows: Sequence[BoardRow], column: str) -> Tests:
    return paired_tests([row.measured.get(column, []) for row in rows])


def _order(metric: Metric | None) -> tuple[bool, float]:
    if metric is None or metric.value is None:
        return True, float("inf")
    return not takes_a_rank(metric.flags), metric.value if metric.better == "lower" else -metric.value
