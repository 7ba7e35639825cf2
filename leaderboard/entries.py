"""Find finished runs, and the judges' comparisons that they hold."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.comparing.schema import Comparison, System
from harness.errors import DataError
from harness.leaderboard.influence import influence_of
from harness.leaderboard.outlines import read_outlines
from harness.results.folder import RunFolder, find_folders
from harness.results.influence import Influence
from harness.results.schema import Result, RunConfig
from harness.results.seeds import replicate_id, replies_id
from harness.storage import read_file


@dataclass(frozen=True)
class Entry:
    config: RunConfig
    folder: RunFolder
    result: Result
    influence: Influence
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
            entries.append(Entry(described, folder, result, influence_of(folder, result), _judged(folder, skipped)))
        except DataError as error:
            skipped[str(folder.path)] = str(error)
    if not entries:
        reasons = "".join(f"\n{folder}: {why}" for folder, why in skipped.items())
        raise DataError(f"There are no finished runs in {', '.join(map(str, paths))}.{reasons}")
    return _without_stale(entries, skipped), skipped


def _judged(folder: RunFolder, skipped: dict[str, str]) -> list[Comparison]:
    found = []
    for path in sorted(folder.comparisons.glob("*.json")):
        try:
            found.append(read_file(path, Comparison).model_copy(update={"file": path}))
        except DataError as error:
            skipped[str(path)] = str(error)
    return [comparison for comparison in found if comparison.judge]


def _without_stale(entries: Sequence[Entry], skipped: dict[str, str]) -> list[Entry]:
    """A run that was made again under the same settings must not inherit the verdicts on its former replies."""
    judged = {run for entry in entries for each in entry.comparisons for run in (*each.a.runs, *each.b.runs)}
    present: defaultdict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if (run := replicate_id(entry.config)) in judged:
            with suppress(DataError):  # a run may be shared without its samples, which quote the corpus
                replies = replies_id([outline for outline, _ in read_outlines(entry.folder, entry.result.examples)])
                present[run].add(replies)

    def is_stale(side: System) -> bool:
        return any(
            run in present and replies not in present[run]
            for run, replies in zip(side.runs, side.replies, strict=False)
        )

    for comparison in (each for entry in entries for each in entry.comparisons):
        for side in filter(is_stale, (comparison.a, comparison.b)):
            skipped[str(comparison.file)] = f"It judged other replies than {side.name} now has. Compare again."
    return [
        replace(entry, comparisons=[each for each in entry.comparisons if str(each.file) not in skipped])
        for entry in entries
    ]
