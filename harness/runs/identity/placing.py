"""Find the folder in which a run starts, resumes or is already finished."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from harness.core import console
from harness.core.errors import DataError
from harness.runs.identity.inputs import changed_inputs
from harness.runs.results.fingerprint import changes, fingerprint
from harness.runs.results.folder import RunFolder
from harness.runs.results.schema import Settings


def find_folder(settings: Settings, plugins: Sequence[Path], out: Path | None, runs: Path) -> RunFolder:
    """Without `out` it is named by the fingerprint, so that the same command resumes and any change starts afresh."""
    if out:
        folder = RunFolder(out)
        folder.require_same(settings, _edited(folder, plugins))
        return folder
    stem = re.sub(r"[^\w.-]+", "-", f"{settings.task.name}-{settings.method.name}")
    name = f"{stem}-{fingerprint(settings)[:8]}"
    for path in sorted(runs.glob(f"{name}*")):
        is_ours = re.fullmatch(rf"{re.escape(name)}(-\d+)?", path.name)
        if is_ours and (folder := RunFolder(path)).holds_work() and not changed_inputs(folder, plugins):
            return folder
    folders = (RunFolder(runs / (name if number == 1 else f"{name}-{number}")) for number in count(1))
    folder = next(each for each in folders if not each.holds_work())
    if not folder.path.exists():
        _mention_earlier(settings, plugins, runs, stem)
    return folder


def _edited(folder: RunFolder, plugins: Sequence[Path]) -> list[str]:
    return [f"{name} has changed" for name in changed_inputs(folder, plugins)]


def _mention_earlier(settings: Settings, plugins: Sequence[Path], runs: Path, stem: str) -> None:
    """Say why the same command does not carry on where it did before."""
    configs = sorted(runs.glob(f"{stem}-*/config.json"), key=lambda path: -path.stat().st_mtime)
    for earlier in (RunFolder(path.parent) for path in configs):
        with suppress(DataError):
            of_settings, of_code = changes(earlier.config().settings, settings)
            if not of_settings and earlier.holds_work() and (reasons := of_code or _edited(earlier, plugins)):
                console.say(f"This is a new run, and {earlier.path} stays as it is: {'; '.join(reasons)}.")
                return
