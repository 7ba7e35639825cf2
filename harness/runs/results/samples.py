"""Read and write a run's samples, and each one's score under a metric that is costly to compute, such as a judge's."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from harness.core.errors import DataError
from harness.core.records import Sample
from harness.core.storage import read_lines, reason, to_json, write_text
from harness.engine.context import FALLBACK
from harness.metrics.statistic import Statistic, turn_values

BULK = ("history", "calls", "simulator_calls")

_CODEC = TypeAdapter(Sample)


def read_samples(path: Path) -> list[Sample]:
    return read_lines(path, _CODEC)


def write_samples(path: Path, samples: Sequence[Sample]) -> None:
    write_text(path, sample_lines(samples))


def sample_lines(samples: Sequence[Sample]) -> str:
    return "".join(
        to_json(
            _CODEC.dump_python(sample)
            | {"history": [{"speaker": said.speaker, "text": said.text} for said in sample.history]}
        )
        for sample in samples
    )


def with_missing_strategies(samples: Sequence[Sample]) -> list[Sample]:
    """A system that names strategies has failed on the turns where it names none. Accuracy counts them as wrong."""
    if all(sample.strategy is None for sample in samples):
        return list(samples)
    return [
        replace(each, flags=tuple(sorted({*each.flags, "invalid_strategy", FALLBACK})))
        if each.strategy is None
        else each
        for each in samples
    ]


def read_outlines(path: Path, turns: int) -> list[tuple[Sample, bytes]]:
    """Each sample beside its whole line. It lacks its history and calls, which are slow to validate."""
    found = []
    try:
        with path.open("rb", buffering=2**20) as file:
            for line in filter(bytes.strip, file):
                found.append((_CODEC.validate_python(json.loads(line.decode()) | dict.fromkeys(BULK, ())), line))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (RecursionError, TypeError, ValueError) as error:
        raise DataError(f"{path}, line {len(found) + 1} is damaged: {reason(error)}.") from error
    if len(found) != turns:
        raise DataError(f"{path} is damaged: it has {len(found)} lines for {turns} turns.")
    return found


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
