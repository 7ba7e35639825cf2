"""Each turn's score under a metric that cannot be computed again for free, such as a judge's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from harness.core.errors import DataError
from harness.core.records import Sample
from harness.core.storage import read_lines, to_json, write_text
from harness.metrics.statistic import Statistic, turn_values


class _Line(BaseModel):
    id: str
    value: Any = None
    """The scorer's details, such as a verdict."""
    score: float | None = None


def write_scores(path: Path, samples: Sequence[Sample], statistic: Statistic) -> None:
    lines: list[dict[str, Any]] = [{"id": sample.id} for sample in samples]
    columns = {key: each for key, each in (("value", statistic.details), ("score", turn_values(statistic))) if each}
    for key, column in columns.items():
        for line, cell in zip(lines, column, strict=True):
            line[key] = cell
    if columns:
        write_text(path, "".join(map(to_json, lines)))


def read_scores(path: Path, samples: Sequence[Sample] | None = None) -> dict[str, float | None] | None:
    """The scores by turn id, or None if they were not kept."""
    lines = read_lines(path, TypeAdapter(_Line))
    if lines and samples and [line.id for line in lines] != [sample.id for sample in samples]:
        raise DataError(
            f"{path} is damaged: its turns are not the run's. "
            "Delete it, and `harness score` with the same --judge or --scorer writes it again."
        )
    if lines and "score" in lines[0].model_fields_set:
        return {line.id: line.score for line in lines}
    return None
