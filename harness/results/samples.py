"""A file of samples, which grows while a run goes on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from harness.records import Sample
from harness.storage import appending, read_lines, to_json, write_text


def read_samples(path: Path) -> list[Sample]:
    return read_lines(path, _codec())


def write_samples(path: Path, samples: Sequence[Sample]) -> None:
    write_text(path, _lines(samples))


@contextmanager
def appending_samples(path: Path) -> Iterator[Callable[[Sequence[Sample]], None]]:
    with appending(path) as append:
        yield lambda samples: append(_lines(samples))


@cache
def _codec() -> TypeAdapter[Sample]:
    return TypeAdapter(Sample)


def _lines(samples: Sequence[Sample]) -> str:
    return "".join(
        to_json(
            _codec().dump_python(sample)
            | {"history": [{"speaker": said.speaker, "text": said.text} for said in sample.history]}
        )
        for sample in samples
    )
