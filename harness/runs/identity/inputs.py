"""`inputs.jsonl`: the files that a user's plugins read while running, which no look beforehand could find."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from harness.core.errors import HarnessError
from harness.core.fingerprint.origins import Sources, by_name
from harness.core.fingerprint.syntax import files_asked_for, parse, stores_named
from harness.core.fingerprint.watching import ABSENT, contents, watching
from harness.core.hashing import digest
from harness.core.storage import Appender, read_lines, to_json, write_text
from harness.environments.simulator import IN_ENVIRONMENT
from harness.runs.identity.code import plugin_files, used_sources
from harness.runs.resolve.plan import Plan
from harness.runs.results.folder import RunFolder

Stage = Literal["replies", "scores"]


class Input(BaseModel, frozen=True):
    path: str
    sha256: str | None
    """None for a file that the plugins write, which is thus their output."""
    stage: Stage
    beside: tuple[tuple[str, str], ...] = ()
    """The name of each plugin file, and the way from its folder to this file."""
    in_environment: str | None = None
    """If the environment read it: a name that is the same wherever the two lie, and that tells no path."""

    def is_unchanged(self, plugins: Sequence[Path]) -> bool:
        """A plugin may find a file from the working directory or from its own, and either may have moved."""
        ways = [(plugin.parent, way) for plugin in plugins for name, way in self.beside if name == plugin.name]
        if any(contents(folder / way) != self.sha256 for folder, way in ways if not way.startswith(os.pardir)):
            return False
        found = {contents(Path(self.path)), *(contents(folder / way) for folder, way in ways)}
        return (found - {ABSENT} or found) == {self.sha256}


def changed_inputs(folder: RunFolder, plugins: Sequence[Path], is_scored: bool = True) -> list[str]:
    """The names of the files that are no longer what a run read. Those of scorers count once it is finished."""
    if not folder.inputs_file.exists():
        code = folder.config().settings.code if folder.config_file.exists() else None
        return list(code.read) if code else []
    counted = _read(folder, None if is_scored and folder.metrics_file.exists() else "replies")
    return list(dict.fromkeys(Path(each.path).name for each in counted if not each.is_unchanged(plugins)))


def read_for_replies(folder: RunFolder) -> dict[str, str]:
    """A file that was sought in vain counts too, since a later seed may find it."""
    read = {Path(each.path): each.sha256 for each in _read(folder, "replies")}
    return {path.name: ABSENT for path in read} | by_name(read)


def read_by_environment(folder: RunFolder) -> dict[str, str]:
    return {each.in_environment: str(each.sha256) for each in _read(folder, "replies") if each.in_environment}


@contextmanager
def recording_inputs(folder: RunFolder, stage: Stage, plan: Plan) -> Iterator[None]:
    """Each file is written down before anything that it shaped is."""
    # Scoring starts afresh each time.
    known = dict.fromkeys(each for each in _lines(folder) if each.stage == "replies")
    if folder.inputs_file.exists():  # without any line that a kill cut short
        write_text(folder.inputs_file, "".join(to_json(each.model_dump()) for each in known))
    file, own, plugins = Appender(folder.inputs_file), folder.path.resolve(), plugin_files(plan)
    hashed = {own, *(each.folder for each in (plan.checkpoint, plan.start) if each)}
    hashed |= {module for each in used_sources(plan) for module in each.modules}
    environment = plan.environment.spec.origin if plan.environment and stage == "replies" else None
    played, home = (environment.read, environment.sources().path) if environment else ({}, None)
    played |= {path: contents(path) for path in _stores([environment.sources()] if environment else [])}
    # A plugin that is imported once may keep in memory what it read for an earlier run of a suite.
    answering = [plan.method, *([plan.environment.spec] if plan.environment else [])]
    origins = [each.origin for each in (plan.scorers if stage == "scores" else answering) if each.origin]
    earlier = {path: found for origin in origins for path, found in origin.read.items()}
    origin = plan.method.origin
    kept = origin.read if stage == "replies" and origin and origin.loaded else {}

    def note(path: Path, found: str | None) -> None:
        whole = path.resolve()
        # The names in a folder around the run change with every run.
        if hashed.isdisjoint((whole, *whole.parents)) and not own.is_relative_to(whole):
            if IN_ENVIRONMENT.get():
                played[path] = found
            name = (
                f"{path.name}#{digest(_ways(path.absolute(), [home] if home else []))[:8]}" if path in played else None
            )
            line = Input(path=_place(path), sha256=found, stage=stage, beside=_ways(path, plugins), in_environment=name)
            if line not in known:
                known[line], kept[path] = None, found
                file.add(to_json(line.model_dump()))

    for path, found in earlier.items():
        note(path, found and contents(path))
    stores = {path: contents(path) for path in _stores(used_sources(plan))} if stage == "replies" else {}
    for path, found in stores.items():
        note(path, found)
    with watching(note):
        yield
    for path in (path for path, found in stores.items() if contents(path) != found):
        note(path, None)  # a database that the plugin writes to
    if stage == "replies":  # only now, since the plugins may have made these files themselves
        for path in _lacking(plan, {Path(each.path).name for each in known}):
            note(path, ABSENT)
    seen: dict[str, str | None] = {}
    for each in _read(folder, stage):
        if seen.setdefault(each.path, each.sha256) != each.sha256:
            afresh = ", with another --out if it has one, to start afresh" if stage == "replies" else ""
            raise HarnessError(
                f"{each.path} changed while this run was reading it, so its {stage} would mix two versions. "
                f"Run the command again{afresh}."
            )


def _stores(sources: Sequence[Sources]) -> Iterator[Path]:
    for module in sorted({module for each in sources for module in each.modules}):
        for name in sorted(stores_named(parse(module))):
            yield from filter(Path.is_file, (module.parent / name, Path(name)))


def _lacking(plan: Plan, opened: set[str]) -> Iterator[Path]:
    """Where files would lie that the plugins might use if they existed."""
    for module in sorted({module for each in used_sources(plan) if each.are_certain for module in each.modules}):
        for name in sorted(files_asked_for(parse(module))):
            places = (module.parent / name, Path(name))
            if Path(name).name not in opened and all(contents(place) == ABSENT for place in places):
                yield from places


def _lines(folder: RunFolder) -> list[Input]:
    return read_lines(folder.inputs_file, TypeAdapter(Input))


def _read(folder: RunFolder, stage: Stage | None) -> list[Input]:
    lines = _lines(folder)
    written = {each.path for each in lines if each.sha256 is None}
    return [each for each in lines if each.path not in written and stage in (None, each.stage)]


def _place(path: Path) -> str:
    """Relative where it can be, so that a project may move together with its runs."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link must be followed anew each time)
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else path)


def _ways(path: Path, plugins: Sequence[Path]) -> tuple[tuple[str, str], ...]:
    """A relative path starts from the working directory, wherever the plugins are."""
    return tuple((each.name, os.path.relpath(path, each.parent)) for each in plugins if each.anchor == path.anchor)
