"""Which runs are copies of each other, and which may be averaged as seeds of one system.

Equal settings do not prove equal code: a helper may have been edited, or a server's weights swapped. Replies show it.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from harness.core.errors import DataError
from harness.core.hashing import digest
from harness.core.storage import Versioned, read_file
from harness.engine.served import FILE_NAME as SERVERS
from harness.engine.served import ServedFile, Weights
from harness.runs.results.fingerprint import configuration_id, replicate_id, replies_id
from harness.runs.results.folder import RunFolder
from harness.runs.results.samples import read_outlines
from harness.runs.results.schema import Result, RunConfig

FILE = "identity.json"


class Recorded(Versioned):
    """What an export keeps of a run's identity, since it has no samples and its settings name no private server."""

    configuration: str
    replicate: str
    replies: str | None
    strategies: str | None
    made: float
    weights: dict[str, Weights]


class Identity:
    def __init__(self, folder: RunFolder, config: RunConfig, result: Result) -> None:
        self._folder, self._config, self._result = folder, config, result
        has_samples, path = folder.samples_file.exists(), folder.path / FILE
        self._recorded = recorded = read_file(path, Recorded) if path.exists() and not has_samples else None
        self.configuration = recorded.configuration if recorded else configuration_id(config)
        self.replicate = recorded.replicate if recorded else replicate_id(config)
        dated = folder.samples_file if has_samples else folder.metrics_file
        self.made = recorded.made if recorded else dated.stat().st_mtime
        """When the replies were written, in seconds."""

    @cached_property
    def _hashes(self) -> tuple[str | None, str | None]:
        with suppress(DataError):
            outlines = [outline for outline, _ in read_outlines(self._folder.samples_file, self._result.examples)]
            return replies_id(outlines), digest([outline.strategy for outline in outlines])[:12]
        return (self._recorded.replies, self._recorded.strategies) if self._recorded else (None, None)

    @property
    def replies(self) -> str | None:
        """Their hash, as comparisons record it. None for a run that was shared without them."""
        return self._hashes[0]

    @property
    def files(self) -> dict[str, str]:
        """The hashes of the plugin files that an outside method may come from.

        Only a run without `settings.code` lists its method there, with a hash that some edits did not change.
        """
        plugins = {plugin.name: plugin.sha256 for plugin in self._config.settings.plugins}
        is_outside = any(name.startswith(("method ", "trainer ")) for name in plugins)
        return {name: sha256 for name, sha256 in plugins.items() if is_outside and name.endswith(".py")}

    @cached_property
    def weights(self) -> dict[str, Weights]:
        """How each of its servers answered the probe, with the words hashed so that an export may hold them."""
        with suppress(DataError):
            return {
                model: Weights(
                    listing=each.listing and digest(each.listing), opening=[digest(word)[:4] for word in each.opening]
                )
                for model, each in read_file(self._folder.path / SERVERS, ServedFile).models.items()
            }
        return self._recorded.weights if self._recorded else {}

    def files_read_otherwise(self, other: "Identity") -> list[str]:
        """The files that both runs' plugins read while running, and that were not the same."""
        ours, theirs = (code.read if (code := run._config.settings.code) else {} for run in (self, other))
        return [name for name in ours if theirs.get(name, ours[name]) != ours[name]]

    def met_other_weights(self, other: "Identity") -> bool:
        ours, theirs = self.weights, other.weights
        return any(ours[model].contradicts(theirs[model]) for model in ours.keys() & theirs.keys())

    def record(self) -> Recorded:
        return Recorded(
            configuration=self.configuration,
            replicate=self.replicate,
            replies=self.replies,
            strategies=self._hashes[1],
            made=self.made,
            weights=self.weights,
        )

    def is_copy_of(self, other: "Identity") -> bool:
        """Where a run's replies are not at hand, its token counts, flags and scores speak for them."""
        if self.replicate != other.replicate or self.files_read_otherwise(other):
            return False
        if self.replies and other.replies:
            return self._hashes == other._hashes
        ours, theirs = self._scores(), other._scores()
        same_work = (self._result.usage, self._result.flags) == (other._result.usage, other._result.flags)
        return same_work and all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())

    def _scores(self) -> dict[str, float | None]:
        return {
            f"{name}|{each.signature}": each.value and round(each.value, 6)
            for name, each in self._result.metrics.items()
            if each.judge is None
        }


def originals(runs: Sequence[Identity]) -> dict[Identity, Identity]:
    """For each run, the first of which it is a copy, or else itself."""
    found: dict[Identity, Identity] = {}
    for run in runs:
        found[run] = next((first for first in found.values() if run.is_copy_of(first)), run)
    return found


def versions(runs: Sequence[Identity]) -> dict[Identity, str]:
    """An id that the seeds of one system share. It is the configuration's, unless that covers several systems."""
    first_of = originals(runs)
    found: dict[Identity, str] = {}
    configurations: defaultdict[str, list[Identity]] = defaultdict(list)
    for run in dict.fromkeys(first_of.values()):
        configurations[run.configuration].append(run)
    for configuration, members in configurations.items():
        systems = _systems(members)
        for number, seeds in enumerate(systems, 1):
            found |= dict.fromkeys(seeds, f"{configuration}-{number}" if len(systems) > 1 else configuration)
    return {run: found[first] for run, first in first_of.items()}


def _systems(runs: Sequence[Identity]) -> list[list[Identity]]:
    """Where one seed gave two sets of replies, nothing says to which the other seeds belong, so each stands alone."""
    shared = set.intersection(*(set(run.files) for run in runs))

    def agree(one: Identity, other: Identity) -> bool:
        has_same_code = all(one.files[name] == other.files[name] for name in shared)
        return has_same_code and not (one.files_read_otherwise(other) or one.met_other_weights(other))

    groups: list[list[Identity]] = []
    for run in runs:
        if (group := next((each for each in groups if all(agree(run, other) for other in each)), None)) is None:
            groups.append(group := [])
        group.append(run)
    systems = []
    for group in groups:
        is_ambiguous = len({run.replicate for run in group}) < len(group)
        systems += [[run] for run in group] if is_ambiguous else [group]
    return systems
