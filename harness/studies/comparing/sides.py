"""Open the two sides of a comparison. A side is one run, its seeds, a floor or the reference."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.core import console
from harness.core.errors import DataError
from harness.core.options import differences
from harness.runs.results.copies import Identity, originals, versions
from harness.runs.results.fingerprint import configuration, configuration_id, replicate_id, replies_id
from harness.runs.results.folder import RunFolder, find_folders
from harness.runs.results.replies import REFERENCE, Replies, require_same_turns
from harness.studies.comparing.schema import System

Side = Sequence[Replies]


def open_sides(a: Path, b: str | Path, seeds: bool) -> tuple[Side, Side]:
    """`b` names a stand-in only where no run folder has that name."""
    if str(a).lower() == REFERENCE and not a.is_dir():
        raise DataError(f"A comparison is stored with its first run. Put the run first, and {REFERENCE} second.")
    first, name = _open(a, seeds), str(b).lower()
    if name in first[0].stand_ins() and not RunFolder(Path(b)).config_file.exists():
        # A floor's simulated conversations differ from seed to seed, and its other replies do not.
        varying = first if first[0].config.settings.is_simulated else first[:1]
        return first, [run.replaced_by(name) for run in varying]
    second = _open(Path(b).expanduser(), seeds)
    require_same_turns([first[0], second[0]])
    if len(first) + len(second) > 2:
        ours, theirs = (list(map(_identity, side)) for side in (first, second))
        if any(one.is_copy_of(other) for one in ours for other in theirs):
            raise DataError(
                f"{a} and {b} are seeds of one configuration, so pooled they stand on both sides. "
                "To compare two seeds, name their own folders and leave out --seeds."
            )
    return first, second


def describe(side: Side, judges: Sequence[str] = ()) -> System:
    first = side[0]
    flags = list(dict.fromkeys(flag for run in side for flag in run.flags(judges)))
    method = first.config.settings.method.name
    if name := first.stand_in or (method if method in first.stand_ins() else None):
        return System(name=name, configuration=name, runs=[name] * len(side), flags=flags)
    return System(
        name=first.name,
        model=first.config.settings.responder,
        configuration=configuration_id(first.config),
        runs=[replicate_id(run.config) for run in side],
        replies=[replies_id(run.samples) for run in side],
        seeds=[seed for run in side if (seed := run.config.settings.seed) is not None],
        flags=flags,
    )


def _open(path: Path, seeds: bool) -> Side:
    is_one_run = not path.is_dir() or RunFolder(path).config_file.exists()
    if is_one_run:
        runs = [Replies.open(path)]
        runs += map(Replies.open, _seeds_beside(runs[0]) if seeds else ())
    else:
        runs = [Replies.open(folder.path) for folder in find_folders([path])]
    if not runs:
        raise DataError(f"{path} is not a run folder, and holds none.")
    for run in runs:
        if differing := differences(configuration(runs[0].config), configuration(run.config)):
            raise DataError(
                f"A folder of runs must hold the seeds of one configuration, but {runs[0].folder.path} and "
                f"{run.folder.path} differ in {next(iter(differing))}."
            )
    found = {_identity(run): run for run in runs}
    first_of, version_of, own = originals(list(found)), versions(list(found)), next(iter(found))
    kept = []
    for identity, run in found.items():
        if version_of[identity] != version_of[own]:
            why = (
                f"{run.folder.path} cannot be pooled with {runs[0].folder.path}: their plugins' files or a server's "
                "weights differ, or one seed of their settings gave two sets of replies."
            )
            if not is_one_run:
                raise DataError(f"{why} Put each version's seeds in a folder of their own.")
            console.warn(f"{why} It is left out of that side.")
        elif first_of[identity] is not identity:
            original = found[first_of[identity]].folder.path
            console.warn(f"{run.folder.path} repeats the seed of {original} with the same replies, and is left out.")
        else:
            kept.append(run)
    return kept


def _identity(run: Replies) -> Identity:
    return Identity(run.folder, run.config, run.folder.finished())


def _seeds_beside(run: Replies) -> list[Path]:
    found, own = [], run.folder.path.resolve()
    for path in sorted(set(own.parent.iterdir()) - {own}):
        with suppress(DataError, PermissionError):  # a neighbour need not be a run, or ours
            if configuration_id(RunFolder(path).config()) != configuration_id(run.config):
                continue
            if RunFolder(path).metrics_file.exists():
                found.append(path)
            else:
                console.warn(f"{path} is another seed, but it is unfinished and is left out.")
    return found
