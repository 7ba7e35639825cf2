"""A file of samples, which grows while a run goes on."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from harness.records import Sample
from harness.storage import read_lines, to_json, write_text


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
