"""A file of samples, which grows while a run goes on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from harness.core.records import Sample
from harness.core.storage import read_lines, to_json, write_text
from harness.engine.context import FALLBACK


def read_samples(path: Path) -> list[Sample]:
    return read_lines(path, _codec())


def write_samples(path: Path, samples: Sequence[Sample]) -> None:
    write_text(path, sample_lines(samples))


@cache
def _codec() -> TypeAdapter[Sample]:
    return TypeAdapter(Sample)


def sample_lines(samples: Sequence[Sample]) -> str:
    return "".join(
        to_json(
            _codec().dump_python(sample)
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
