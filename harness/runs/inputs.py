"""`inputs.jsonl`: the files that a user's plugins read while running, which no look beforehand could find."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from harness.errors import HarnessError
from harness.fingerprint.origins import by_name
from harness.fingerprint.watching import contents, watching
from harness.planning.plan import Plan
from harness.results.folder import RunFolder
from harness.runs.code import plugin_files, used_sources
from harness.storage import Appender, read_lines, to_json, write_text

Stage = Literal["replies", "scores"]


class Input(BaseModel, frozen=True):
    path: str
    sha256: str | None
    """None for a file that the plugins write, which is thus their output."""
    stage: Stage
    plugins: tuple[str, ...]
    """A copy of a plugin in another folder would read the file beside that copy."""


def changed_inputs(folder: RunFolder, plugins: Sequence[Path]) -> list[str]:
    """The names of the files that are no longer what a run read."""
    if not folder.inputs_file.exists():
        code = folder.config().settings.code if folder.config_file.exists() else None
        return list(code.read) if code else []
    here = tuple(map(_place, plugins))
    changed = (each for each in _read(folder) if each.plugins != here or contents(Path(each.path)) != each.sha256)
    return list(dict.fromkeys(Path(each.path).name for each in changed))


def read_for_replies(folder: RunFolder) -> dict[str, str]:
    return by_name({Path(each.path): each.sha256 for each in _read(folder) if each.stage == "replies"})


@contextmanager
def recording_inputs(folder: RunFolder, stage: Stage, plan: Plan) -> Iterator[None]:
    """Each file is written down before anything that it shaped is."""
    known, file = dict.fromkeys(_lines(folder)), Appender(folder.inputs_file)
    if folder.inputs_file.exists():  # without any line that a kill cut short
        write_text(folder.inputs_file, "".join(to_json(each.model_dump()) for each in known))
    own = folder.path.resolve()
    hashed = {own, *(each.folder for each in (plan.checkpoint, plan.start) if each)}
    hashed |= {module for each in used_sources(plan) for module in each.modules}
    here = tuple(map(_place, plugin_files(plan)))
    # An installed plugin is imported once, and may keep in memory what it read for an earlier run of a suite.
    origin = plan.method.origin
    earlier = origin.read if stage == "replies" and origin and origin.loaded else {}

    def note(path: Path, found: str | None) -> None:
        whole = path.resolve()
        # The names in a folder around the run change with every run.
        if hashed.isdisjoint((whole, *whole.parents)) and not own.is_relative_to(whole):
            line = Input(path=_place(path), sha256=found, stage=stage, plugins=here)
            if line not in known:
                known[line], earlier[path] = None, found
                file.add(to_json(line.model_dump()))

    for path, found in list(earlier.items()):
        note(path, found and contents(path))
    with watching(note):
        yield
    seen: dict[str, str | None] = {}
    for each in _read(folder):
        if seen.setdefault(each.path, each.sha256) != each.sha256:
            raise HarnessError(
                f"{each.path} changed while this run was reading it, so its {stage} would mix two versions. "
                "Run the command again, with another --out if it has one, to start afresh."
            )


def _lines(folder: RunFolder) -> list[Input]:
    return read_lines(folder.inputs_file, TypeAdapter(Input))


def _read(folder: RunFolder) -> list[Input]:
    lines = _lines(folder)
    written = {each.path for each in lines if each.sha256 is None}
    return [each for each in lines if each.path not in written]


def _place(path: Path) -> str:
    """Relative where it can be, so that a project may move together with its runs."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link must be followed anew each time)
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else path)
