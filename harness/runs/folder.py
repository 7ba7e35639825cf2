"""A run folder: claiming it, resuming it, and reading and writing its files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from harness.config.options import flatten
from harness.data.text import json_records
from harness.errors import ConfigError, DataError, HarnessError
from harness.records import Sample
from harness.runs.files import read_file, reason, to_json, write_file, write_text
from harness.runs.schema import Floors, Result, RunConfig, Settings

LOCK = ".lock"
DIFFERENCES_SHOWN = 5


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.json"
        self.samples_file = path / "samples.jsonl"
        self.metrics_file = path / "metrics.json"
        self.floors_file = path / "floors.json"

    @contextmanager
    def claim(self, config: RunConfig) -> Iterator[None]:
        """Start a run here, or resume one with the same settings. Anything else is left untouched."""
        if self.path.exists() and not self.config_file.exists():
            leftovers = {LOCK, f"{self.config_file.name}.partial"}
            if not self.path.is_dir() or any(entry.name not in leftovers for entry in self.path.iterdir()):
                raise ConfigError(f"{self.path} exists and is not a run folder. Choose another --out.")
        if self.config_file.exists():
            self.config()  # refuse someone else's config.json before leaving a lock beside it
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot create {self.path}: {error.strerror}. Choose another --out.") from error
        with self.lock():
            if not self.config_file.exists():
                write_file(self.config_file, config)
            elif differences := _differences((stored := self.config()).settings, config.settings):
                raise ConfigError(
                    f"{self.path} holds a run with other settings: {'; '.join(differences[:DIFFERENCES_SHOWN])}. "
                    "Choose another --out."
                )
            else:
                how = {} if self.metrics_file.exists() else {"execution": config.execution}
                write_file(self.config_file, stored.model_copy(update={"name": config.name, **how}))
            yield

    @contextmanager
    def lock(self) -> Iterator[None]:
        try:
            held = FileLock(self.path / LOCK).acquire(blocking=False)
        except Timeout as error:
            raise HarnessError(f"Another process is working in {self.path}.") from error
        with held:
            yield

    def config(self) -> RunConfig:
        if not self.config_file.exists():
            raise DataError(f"{self.path} is not a run folder: it has no config.json.")
        return read_file(self.config_file, RunConfig)

    def result(self) -> Result | None:
        if not self.metrics_file.exists():
            return None
        return read_file(self.metrics_file, Result).model_copy(update={"folder": self.path})

    def floors(self) -> Floors:
        return read_file(self.floors_file, Floors) if self.floors_file.exists() else Floors(replies={})

    def samples(self) -> list[Sample]:
        samples = []
        for place, value in complete_lines(self.samples_file):
            try:
                samples.append(_sample_codec().validate_python(value))
            except ValidationError as error:
                raise DataError(f"{place} is damaged: {reason(error)}.") from error
        return samples

    def write_samples(self, samples: Sequence[Sample]) -> None:
        write_text(self.samples_file, "".join(map(_sample_line, samples)))

    @contextmanager
    def appending_samples(self) -> Iterator[Callable[[Sample], None]]:
        with self.samples_file.open("a", encoding="utf-8", buffering=1) as file:

            def append(sample: Sample) -> None:
                try:
                    file.write(_sample_line(sample))
                except OSError as error:
                    raise HarnessError(f"Cannot write to {self.samples_file}: {error.strerror}.") from error

            yield append


def complete_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """The JSON lines of a file that grows, without a last one that a kill cut short."""
    text = path.read_text("utf-8", errors="replace") if path.exists() else ""
    return json_records(path, text[: text.rfind("\n") + 1])


@cache
def _sample_codec() -> TypeAdapter[Sample]:
    return TypeAdapter(Sample)


def _sample_line(sample: Sample) -> str:
    record = _sample_codec().dump_python(sample)
    record["history"] = [{"speaker": said.speaker, "text": said.text} for said in sample.history]
    return to_json(record)


def _differences(stored: Settings, asked: Settings) -> list[str]:
    before, now = (flatten(settings.model_dump(mode="json")) for settings in (stored, asked))
    keys = [key for key in before | now if before.get(key) != now.get(key)]
    return [f"{key} is {before.get(key)} there and {now.get(key)} here" for key in keys]
