"""Find finished runs, and the judges' comparisons that they hold."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.errors import DataError
from harness.core.storage import read_file
from harness.leaderboard.entry import Entry, entry_of, on_same_turns
from harness.leaderboard.recomputing import on_one_definition
from harness.runs.results.copies import Identity
from harness.runs.results.eligibility import FORMAT_FAILURES, rests_on_failures, reviewed, without_remarks
from harness.runs.results.folder import RunFolder, find_folders
from harness.runs.results.schema import Result
from harness.runs.results.summary import LeaveOneOut, stored_leave_one_out
from harness.studies.comparing.schema import Comparison, System, comparison_files


def find_runs(paths: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """The finished runs under some folders, and why each other run or comparison was skipped."""
    entries: list[Entry] = []
    skipped: dict[str, str] = {}
    for folder in find_folders(paths):
        try:
            config, result = folder.config(), folder.result()
            if result is None:
                raise DataError("It is unfinished. Run its command again to resume it.")
            leave_one_out, identity = _leave_one_out(folder, result), Identity(folder, config, result)
            entries.append(Entry(config, folder, reviewed(result), leave_one_out, identity, _judged(folder, skipped)))
        except DataError as error:
            skipped[str(folder.path)] = str(error)
    if not entries:
        reasons = "".join(f"\n{folder}: {why}" for folder, why in skipped.items())
        raise DataError(f"There are no finished runs in {', '.join(map(str, paths))}.{reasons}")
    entries = [replace(entry, comparisons=_current(entry.comparisons, entries, skipped)) for entry in entries]
    return [entry for group in on_same_turns(entries) for entry in on_one_definition(group)], skipped


def _leave_one_out(folder: RunFolder, result: Result) -> LeaveOneOut:
    """A file that is not of this run's dialogues counts as missing."""
    stored = stored_leave_one_out(folder)
    lengths = {len(shifts) for system in (stored.metrics, *stored.floors.values()) for shifts in system.values()}
    return LeaveOneOut() if lengths - {0, result.clusters or result.dialogues} else stored


def _judged(folder: RunFolder, skipped: dict[str, str]) -> list[Comparison]:
    found = []
    for path in comparison_files(folder):
        try:
            found.append(read_file(path, Comparison).model_copy(update={"file": path}))
        except DataError as error:
            skipped[str(path)] = str(error)
    return [comparison for comparison in found if comparison.judge]


def _current(comparisons: Sequence[Comparison], entries: Sequence[Entry], skipped: dict[str, str]) -> list[Comparison]:
    """A run that was made again under the same settings must not inherit the verdicts on its former replies."""
    present = {entry.identity.replicate for entry in entries}
    for comparison in comparisons:
        for side in (comparison.a, comparison.b):
            if entry := entry_of(side, entries):
                _flag_failures(comparison, side, entry.result)
            elif side.runs[0] in present:
                skipped[str(comparison.file)] = (
                    f"It judged other replies than {side.name} now has. Delete it, and compare again."
                )
    return [each for each in comparisons if str(each.file) not in skipped]


def _flag_failures(comparison: Comparison, side: System, result: Result) -> None:
    """A stored comparison may lack the flag."""
    if rests_on_failures(str(comparison.judge), without_remarks(result.flags, result.remarks), result.examples):
        for flags in (side.flags, *(metric.flags for metric in comparison.metrics.values() if metric.judge)):
            flags += [FORMAT_FAILURES] * (FORMAT_FAILURES not in flags)
