"""Find finished runs, and the judges' comparisons that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.comparing.schema import Comparison
from harness.errors import DataError
from harness.runs.files import read_file
from harness.runs.folder import RunFolder, find_folders
from harness.runs.schema import Result, RunConfig


@dataclass(frozen=True)
class Entry:
    config: RunConfig
    result: Result
    comparisons: Sequence[Comparison] = ()


def find_runs(paths: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """The finished runs under some folders, and why each other run or comparison was skipped."""
    entries: list[Entry] = []
    skipped: dict[str, str] = {}
    for folder in find_folders(paths):
        try:
            described, result = folder.config(), folder.result()
            if result is None:
                raise DataError("It is unfinished. Run its command again to resume it.")
            entries.append(Entry(described, result, _judged(folder, skipped)))
        except DataError as error:
            skipped[str(folder.path)] = str(error)
    if not entries:
        reasons = "".join(f"\n{folder}: {why}" for folder, why in skipped.items())
        raise DataError(f"There are no finished runs in {', '.join(map(str, paths))}.{reasons}")
    return entries, skipped


def _judged(folder: RunFolder, skipped: dict[str, str]) -> list[Comparison]:
    found = []
    for path in sorted(folder.comparisons.glob("*.json")):
        try:
            found.append(read_file(path, Comparison).model_copy(update={"file": path}))
        except DataError as error:
            skipped[str(path)] = str(error)
    return [comparison for comparison in found if comparison.judge]
