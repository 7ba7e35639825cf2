"""A run folder: claiming it, resuming it, and reading and writing its files."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.core.errors import ConfigError, DataError
from harness.core.records import Sample
from harness.core.storage import can_write_in, complete_lines, locked, read_file, write_file
from harness.engine.served import FILE_NAME as SERVERS_FILE
from harness.runs.results.fingerprint import changes
from harness.runs.results.samples import read_samples
from harness.runs.results.schema import Floors, Result, RunConfig, Settings

LOCK = ".lock"
ROLLOUTS_FILE = "rollouts.jsonl"
DIFFERENCES_SHOWN = 5


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.json"
        self.samples_file = path / "samples.jsonl"
        self.metrics_file = path / "metrics.json"
        self.floors_file = path / "floors.json"
        self.analyses_file = path / "analyses.json"
        self.leave_one_out_file = path / "influence.json"
        self.inputs_file = path / "inputs.jsonl"
        self.rollouts_file = path / "train" / ROLLOUTS_FILE
        self.servers_file = path / SERVERS_FILE
        self.comparisons = path / "comparisons"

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
            self.require_same(config.settings)
            if self.holds_work():
                stored = self.config()
                if not self.metrics_file.exists():
                    stored = stored.model_copy(update={"settings": config.settings, "execution": config.execution})
                config = stored.model_copy(update={"name": config.name})
            else:
                self.inputs_file.unlink(missing_ok=True)
                self.servers_file.unlink(missing_ok=True)
            write_file(self.config_file, config)
            yield

    def require_same(self, settings: Settings, edits: Sequence[str] = ()) -> None:
        """Refuse a folder that holds another run. `edits` are changes that the settings do not show.

        Whoever follows an error's advice may change what has not shaped any work yet, such as the judge.
        """
        if not self.holds_work():
            return
        of_settings, of_code = changes(self.config().settings, settings, is_scored=self.metrics_file.exists())
        if not (reasons := of_settings or of_code or edits):
            return
        advice = "Choose another --out"
        if not of_settings and (self.path / "train/checkpoint/checkpoint.json").exists():
            advice += f", with --checkpoint {self.path} to evaluate its weights without training again"
        elif not of_settings and not self.metrics_file.exists():
            advice += ", or finish it with the code that began it"
        raise ConfigError(
            f"{self.path} holds a run with other {'settings' if of_settings else 'code or data'}: "
            f"{'; '.join(reasons[:DIFFERENCES_SHOWN])}. It stays as it is. {advice}."
        )

    def holds_work(self) -> bool:
        files = (self.samples_file, self.metrics_file, *self.path.glob("train/**/*"), *self.path.glob("floors/*"))
        return self.config_file.exists() and any(path.is_file() and path.stat().st_size for path in files)

    def lock(self) -> AbstractContextManager[None]:
        """Taken before writing. In someone else's run, a link could lead that writing anywhere."""
        if not can_write_in(self.path):
            raise DataError(f"{self.path} is read-only. Use a copy of it that you can write to.")
        for link in (path for path in self.path.rglob("*") if path.is_symlink() and not path.is_file()):
            if not link.resolve().is_relative_to(self.path.resolve()):
                raise DataError(f"{link} is a link out of the run's folder. Put a copy of its contents in its place.")
        return locked(self.path / LOCK, self.path)

    def config(self) -> RunConfig:
        if not self.config_file.exists():
            raise DataError(f"{self.path} is not a run folder: it has no config.json.")
        return read_file(self.config_file, RunConfig)

    @contextmanager
    def amending(self) -> Iterator[RunConfig]:
        """Add to the record what only the work itself could show."""
        yield (config := self.config())
        write_file(self.config_file, config)

    def result(self) -> Result | None:
        if not self.metrics_file.exists():
            return None
        return read_file(self.metrics_file, Result).model_copy(update={"folder": self.path})

    def finished(self) -> Result:
        self.config()
        if (result := self.result()) is None:
            raise DataError(f"The run in {self.path} is unfinished. Run its command again to resume it.")
        return result

    def samples(self) -> list[Sample]:
        """Every sample of a run that has generated them all."""
        samples, settings = read_samples(self.samples_file), self.config().settings
        ended = [sample for sample in samples if sample.ending or not settings.is_simulated]
        if len({sample.id for sample in samples}) != len(samples) or len(ended) != settings.turns.count:
            advice = "The run is unfinished: run its command again."
            if self.metrics_file.exists():
                advice = "It is damaged: restore it from a copy, or run its command again with another --out."
            raise DataError(
                f"{self.samples_file} has {len(samples)} lines for {settings.turns.count} {settings.unit}. {advice}"
            )
        return samples

    def floors(self) -> Floors:
        return read_file(self.floors_file, Floors) if self.floors_file.exists() else Floors(replies={})

    def floor_samples(self, samples: Sequence[Sample]) -> dict[str, list[Sample]]:
        """Each floor's replies to the same turns, or its own simulated conversations."""
        floors = self.floors()
        if any(sample.id not in replies for replies in floors.replies.values() for sample in samples):
            raise DataError(f"{self.floors_file} is damaged: its turns are not the run's.")
        return floors.samples(samples) | {name: read_samples(self.floor_file(name)) for name in floors.simulated}

    def training_logs(self) -> list[Path]:
        """The main phase's comes first."""
        return sorted((self.path / "train").glob("log*.jsonl"), key=lambda path: path.stem)

    def floor_file(self, floor: str) -> Path:
        return self.path / "floors" / _file_name(floor)

    def scores_file(self, metric: str, floor: str | None = None) -> Path:
        folder = self.path / "scores"
        return (folder / quote(floor, safe="") if floor else folder) / _file_name(metric)


def read_log(path: Path) -> list[dict[str, Any]]:
    lines = list(complete_lines(path))
    for place, line in lines:
        if not (isinstance(line, dict) and isinstance(line.get("step"), int)):
            raise DataError(f"{place} is damaged: it has no step.")
    return [line for _, line in lines]


def find_folders(paths: Sequence[Path]) -> list[RunFolder]:
    """Whatever looks like a run, in or under some folders."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise DataError(f"There is no folder at {path}. `harness run` writes runs under runs/.")
        for config in sorted(path.rglob("config.json"), key=lambda file: (len(file.parts), file)):
            # Saved models inside a run have a config.json of their own.
            if not any(parent in folders for parent in config.resolve().parents):
                folders[config.parent.resolve()] = config.parent
    return list(map(RunFolder, folders.values()))


def _file_name(name: str) -> str:
    return f"{quote(name, safe='')}.jsonl"
