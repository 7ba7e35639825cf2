"""The front page's table: each method's mean win rate on the largest board of every task."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.leaderboard.cells import model_names
from harness.leaderboard.schema import Board, BoardRow


@dataclass(frozen=True)
class AcrossTasks:
    name: str
    model: str
    is_floor: bool
    rows: Sequence[BoardRow | None]

    @property
    def rates(self) -> list[float]:
        return [row.win_rate for row in self.rows if row and row.win_rate is not None]

    @property
    def mean(self) -> float | None:
        """Only of a method that has a rate on every task, since the tasks' fields differ in strength."""
        return fmean(self.rates) if len(self.rates) == len(self.rows) else None


def across_tasks(boards: Sequence[Board]) -> list[AcrossTasks]:
    systems: dict[tuple[str, str | None, bool], list[BoardRow | None]] = {}
    for place, board in enumerate(boards):
        for row in board.ranked():
            systems.setdefault((row.label, row.model, row.is_floor), [None] * len(boards))[place] = row
    models = model_names(model for _, model, _ in systems)
    found = [
        AcrossTasks(name, models.get(model or "", ""), floor, rows) for (name, model, floor), rows in systems.items()
    ]
    return sorted(found, key=lambda each: (-len(each.rates), -sum(each.rates)))
