"""Copies of runs that hold no text from a corpus, a model or a judge, and so can be published."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.analysis.analyse import stored_analyses
from harness.analysis.schema import Analyses
from harness.errors import ConfigError, DataError
from harness.leaderboard.entries import Entry
from harness.leaderboard.output import rewriting
from harness.results.folder import RunFolder, read_log
from harness.results.seeds import replicate_id
from harness.storage import Versioned, to_json, write_text

MARKER = ".harness-export"


def _run_name(entry: Entry) -> str:
    """The same for a run wherever it lies, and safe in a path or a link."""
    settings = entry.config.settings
    words = re.sub(r"[^a-z0-9]+", "-", f"{settings.task['name']} {settings.method['name']}".lower()).strip("-")
    return f"{words[:60] or 'run'}-{replicate_id(entry.config)[:8]}"


def run_names(entries: Sequence[Entry]) -> dict[Path, str]:
    """By folder. A copy of a run gets a number."""
    names, seen = {}, Counter[str]()
    for entry in entries:
        seen[name := _run_name(entry)] += 1
        names[entry.folder.path] = name + (f"-{seen[name]}" if seen[name] > 1 else "")
    return names


def export(entries: Sequence[Entry], folder: Path) -> dict[str, str]:
    """Returns the files that had to be left out, and why."""
    if any(entry.folder.path.resolve().is_relative_to(folder.resolve()) for entry in entries):
        raise ConfigError(f"{folder} holds some of these runs. Export them to another folder.")
    names, damaged = run_names(entries), {}
    with rewriting(folder, MARKER, adding=True) as scratch:
        for entry in entries:
            copy = RunFolder(scratch / names[entry.folder.path])
            files: dict[Path, Versioned] = {
                copy.config_file: entry.config,
                copy.metrics_file: entry.result,
                copy.influence_file: entry.influence,
                **{copy.comparisons / each.file.name: each for each in entry.comparisons if each.file},
            }
            try:
                files[copy.analyses_file] = _counts(stored_analyses(entry.folder))
            except DataError as error:
                damaged[str(entry.folder.analyses_file)] = str(error)
            for path, contents in files.items():
                write_text(path, to_json(contents.model_dump(mode="json")))
            for log in entry.folder.training_logs():
                try:
                    write_text(copy.path / log.parent.name / log.name, "".join(map(to_json, read_log(log))))
                except DataError as error:
                    damaged[str(log)] = str(error)
    return damaged


def _counts(analyses: Analyses) -> Analyses:
    """A tag that is on no list is a model's own words, which may quote the corpus."""
    return Analyses(confusion=analyses.confusion, strategies=analyses.strategies, transitions=analyses.transitions)
