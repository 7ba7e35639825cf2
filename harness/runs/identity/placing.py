"""Find the folder in which a run starts, resumes or is already finished.

A method from a notebook or a script may rest on anything in the program's memory, so no hash can vouch for it.
Its versions are told apart by asking it again, which the call cache makes cheap.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from harness.core import console
from harness.core.errors import CallError, DataError
from harness.core.records import Example, Sample
from harness.data.dataset import Dataset
from harness.engine.concurrency import for_each
from harness.runs.conversations import prepare_player
from harness.runs.identity.code import is_from_a_notebook
from harness.runs.identity.inputs import changed_inputs
from harness.runs.resolve.checkpoint import Checkpoint
from harness.runs.resolve.plan import Plan
from harness.runs.results.fingerprint import NOT_OF_THE_VERSION, changes, fingerprint
from harness.runs.results.folder import RunFolder
from harness.runs.results.samples import read_samples, sample_lines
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


async def find_version(
    plan: Plan, dataset: Dataset, examples: list[Example], settings: Settings, beside: Path, use_cache: bool
) -> str:
    """The version of the runs in a folder that the method still agrees with, or else one that none of them has."""
    guess = str(settings.code and settings.code.version)
    versions: defaultdict[str, list[tuple[Settings, RunFolder]]] = defaultdict(list)
    for folder in map(RunFolder, sorted(path.parent for path in beside.glob("*/config.json"))):
        with suppress(DataError):  # a neighbour need not be a run
            other = folder.config().settings
            if other.code and other.code.version and _fixed(other) == _fixed(settings):
                versions[other.code.version].append((other, folder))
    own_seed_first = sorted(versions.items(), key=lambda each: all(run[0].seed != settings.seed for run in each[1]))
    for version, runs in own_seed_first:
        # Another seed's run is asked about only if this seed has none, and only if its weights are at hand.
        answered = [run for run in runs if run[0].checkpoint == settings.checkpoint and _written(run[1])]
        if answered:
            witness = max(answered, key=lambda run: (run[0].seed == settings.seed, _written(run[1])))
            if await _agrees(plan, dataset, examples, *witness, use_cache):
                return version
        elif version.startswith(guess):
            return version
    if is_from_a_notebook(plan.method):  # a run in another folder may have had this cell, and other cells than these
        return f"{guess}-{uuid.uuid4().hex[:8]}"
    return next(each for number in count(1) if (each := f"{guess}-{number}") not in versions)


def _written(folder: RunFolder) -> int:
    return folder.samples_file.stat().st_size if folder.samples_file.exists() else 0


def _fixed(settings: Settings) -> dict[str, object]:
    return settings.model_dump(mode="json", exclude=NOT_OF_THE_VERSION)


async def _agrees(
    plan: Plan, dataset: Dataset, examples: list[Example], stored: Settings, folder: RunFolder, use_cache: bool
) -> bool:
    """Whether the method makes the calls and gives the replies that a run holds."""
    try:
        checkpoint = Checkpoint.open(folder.path) if plan.trainer else plan.checkpoint
    except DataError:
        return False
    kept: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in read_samples(folder.samples_file):
        kept[sample.dialogue if stored.is_simulated else sample.id].append(sample)
    asked = [
        (each, kept[key])
        for each in examples
        if (key := each.turn.dialogue if stored.is_simulated else each.turn.id) in kept
    ]
    async with plan.engine(checkpoint, use_cache, stored.seed or 0) as engine:
        play = await prepare_player(plan, engine, dataset, checkpoint)

        async def compare(pair: tuple[Example, list[Sample]]) -> None:
            example, samples = pair
            if _said((await play(example))[: len(samples)]) != _said(samples):
                raise ValueError("The method has changed.")

        # One turn goes first, since an edit mostly shows in every turn and its calls are not in the cache.
        failures = await for_each(asked[:1], compare) or await for_each(asked[1:], compare)
    for _, error in failures:
        if isinstance(error, CallError):  # an outage says nothing of the method
            raise error
    return not failures


def _said(samples: list[Sample]) -> str:
    """A missing strategy is only flagged once the run is complete."""
    return sample_lines([replace(sample, flags=()) for sample in samples])
