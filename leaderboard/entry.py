"""A finished run as the leaderboard holds it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.leaderboard.privacy import public
from harness.runs.results.copies import Identity
from harness.runs.results.folder import RunFolder
from harness.runs.results.schema import Result, RunConfig
from harness.runs.results.summary import LeaveOneOut
from harness.studies.comparing.schema import Comparison, System


@dataclass(frozen=True)
class Entry:
    config: RunConfig
    folder: RunFolder
    result: Result
    leave_one_out: LeaveOneOut
    identity: Identity
    comparisons: Sequence[Comparison] = ()

    def published(self) -> "Entry":
        """Without private servers and local paths."""
        parts = {name: public(getattr(self, name)) for name in ("config", "result", "leave_one_out")}
        return replace(self, **parts, comparisons=list(map(public, self.comparisons)))


def on_same_turns(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Runs are also kept apart if a file that the environment read for both was edited between them."""
    groups: defaultdict[tuple[str, str], list[list[Entry]]] = defaultdict(list)
    for entry in entries:
        alike = groups[entry.config.settings.task.name, turns_id(entry.config)]
        unlike = entry.config.provenance.environment_files_unlike
        group = next((each for each in alike if not any(unlike(other.config.provenance) for other in each)), None)
        if group is None:
            alike.append(group := [])
        group.append(entry)
    return [group for key in sorted(groups) for group in groups[key]]


def turns_id(config: RunConfig) -> str:
    """The same for a run and its export."""
    settings = config.settings
    return f"{settings.turns.sha256}|{public(settings).simulation if settings.is_simulated else ''}"


def entry_of(side: System, entries: Sequence[Entry]) -> Entry | None:
    """The run whose replies a judge read, if it is among these."""
    alike = [entry for entry in entries if entry.identity.replicate == side.runs[0]]
    same = [entry for entry in alike if entry.identity.replies in side.replies]
    return next(iter(same or [entry for entry in alike if entry.identity.replies is None]), None)
