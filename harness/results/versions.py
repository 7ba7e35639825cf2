"""Which runs are copies of each other, and which may be averaged as seeds of one system.

Equal settings do not prove equal code: a helper may have been edited, or a server's weights swapped. Replies show it.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from harness.errors import DataError
from harness.hashing import digest
from harness.results.folder import RunFolder
from harness.results.outlines import read_outlines
from harness.results.schema import Result, RunConfig
from harness.results.seeds import configuration_id, replicate_id, replies_id
from harness.storage import Versioned, read_file

FILE = "identity.json"


class Recorded(Versioned):
    """What an export keeps of a run's identity, since it has no samples and its settings name no private server."""

    configuration: str
    replicate: str
    replies: str | None
    made: float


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
    def replies(self) -> str | None:
        """Their hash. None for a run that was shared without them."""
        with suppress(DataError):
            return replies_id([outline for outline, _ in read_outlines(self._folder, self._result.examples)])
        return self._recorded.replies if self._recorded else None

    @property
    def files(self) -> dict[str, str]:
        """The hashes of the plugin files that an outside method may come from.

        Only a run without `settings.code` lists its method there, with a hash that some edits did not change.
        """
        plugins = {plugin["name"]: plugin.get("sha256", "") for plugin in self._config.settings.plugins}
        is_outside = any(name.startswith(("method ", "trainer ")) for name in plugins)
        return {name: sha256 for name, sha256 in plugins.items() if is_outside and name.endswith(".py")}

    def record(self) -> Recorded:
        return Recorded(
            configuration=self.configuration, replicate=self.replicate, replies=self.replies, made=self.made
        )

    def is_copy_of(self, other: "Identity") -> bool:
        """The scores speak for the strategies, and for replies that are not at hand."""
        if self.replicate != other.replicate or len({self.replies, other.replies} - {None}) > 1:
            return False
        ours, theirs = self._scores(), other._scores()
        has_replies = self.replies and other.replies
        same_work = (self._result.usage, self._result.flags) == (other._result.usage, other._result.flags)
        return bool(has_replies or same_work) and all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())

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
    """An id that the seeds of one system share. It is the configuration's, unless that covers several systems.

    Where one seed gave two sets of replies, nothing says to which the other seeds belong, so each run stands alone.
    """
    first_of = originals(runs)
    found: dict[Identity, str] = {}
    configurations: defaultdict[str, list[Identity]] = defaultdict(list)
    for run in dict.fromkeys(first_of.values()):
        configurations[run.configuration].append(run)
    for configuration, members in configurations.items():
        shared = sorted(set.intersection(*(set(run.files) for run in members)))
        by_code: defaultdict[str, list[Identity]] = defaultdict(list)
        for run in members:
            by_code[digest([run.files[name] for name in shared])].append(run)
        for code, seeds in by_code.items():
            system = configuration if len(by_code) == 1 else digest([configuration, code])[:12]
            is_ambiguous = len({run.replicate for run in seeds}) < len(seeds)
            found |= {run: f"{system}-{place}" if is_ambiguous else system for place, run in enumerate(seeds, 1)}
    return {run: found[first] for run, first in first_of.items()}
