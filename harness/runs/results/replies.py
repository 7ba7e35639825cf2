"""One system's replies on a run's turns: the run's own, a floor's, or the corpus's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from harness.core.errors import DataError
from harness.core.records import Sample
from harness.metrics.statistic import Statistic
from harness.runs.results.caveats import run_flags
from harness.runs.results.eligibility import FORMAT_FAILURES, rests_on_failures, reviewed, without_remarks
from harness.runs.results.folder import RunFolder
from harness.runs.results.samples import read_scores
from harness.runs.results.schema import Metric, RunConfig, Settings, with_reply

REFERENCE = "reference"
OF_THE_TURNS = ("subset", "no_dialogues")


@dataclass(frozen=True)
class Replies:
    folder: RunFolder
    config: RunConfig
    samples: Sequence[Sample]
    metrics: Mapping[str, Metric]
    floors: Mapping[str, Mapping[str, Metric]]
    stand_in: str | None = None
    """`reference` or a floor's name, if the replies are not the run's own."""
    remarks: Sequence[str] = ()

    @classmethod
    def open(cls, path: Path) -> "Replies":
        if not path.is_dir():
            raise DataError(f"There is no run folder at {path}.")
        folder = RunFolder(path)
        result = reviewed(folder.finished())
        if not folder.samples_file.exists():
            raise DataError(
                f"{path} holds scores but no samples, as an export does. Name the run that it was made from, "
                "or rank it with `harness leaderboard`."
            )
        return cls(folder, folder.config(), folder.samples(), result.metrics, result.floors, remarks=result.remarks)

    @property
    def name(self) -> str:
        return self.stand_in or self.config.name

    def stand_ins(self) -> list[str]:
        return [REFERENCE, *self.floors]

    def replaced_by(self, stand_in: str) -> "Replies":
        if stand_in != REFERENCE:
            samples = self.folder.floor_samples(self.samples)[stand_in]
            return replace(self, samples=samples, metrics=self.floors[stand_in], stand_in=stand_in)
        if self.config.settings.is_simulated:
            raise DataError(
                f"The conversations in {self.folder.path} are simulated, so they have no reference replies."
            )
        samples = [with_reply(each, each.reference, each.gold_strategy) for each in self.samples]
        return replace(self, samples=samples, metrics={}, stand_in=REFERENCE)

    def flagged_turns(self) -> Counter[str]:
        """How many turns carry each flag that may be a failure."""
        return without_remarks(Counter(flag for sample in self.samples for flag in sample.flags), self.remarks)

    def flags(self, judges: Sequence[str] = ()) -> list[str]:
        """The flags of a score that these judges gave these replies."""
        flags = [flag for flag in run_flags(self.config, judges) if not self.stand_in or flag in OF_THE_TURNS]
        has_failed = judges and rests_on_failures("judge:", self.flagged_turns(), len(self.samples))
        return [*flags, FORMAT_FAILURES] if has_failed else flags

    def stored(self, metric: str) -> Statistic | None:
        """A metric's statistic, if it is a mean whose turns' scores were kept, or if it applies to no turn."""
        if (known := self.metrics.get(metric)) and not (known.n or known.unscored):
            return Statistic.not_applicable(len(self.samples), known.signature)
        scores = read_scores(self.folder.scores_file(metric, self.stand_in), self.samples)
        if scores is None:
            return None
        statistic = Statistic.mean(list(scores.values()), self.metrics[metric].signature, self.metrics[metric].bounds)
        unscored = self.metrics[metric].unscored
        # The file does not tell a failure from a turn to which the metric does not apply.
        failed = statistic.failed if unscored == statistic.unscored else None
        return replace(statistic, unscored=unscored, failed=failed)


def require_same_turns(systems: Sequence[Replies]) -> None:
    first = systems[0]
    for other in systems[1:]:
        if reason := _mismatch(first.config.settings, other.config.settings):
            raise DataError(f"{first.folder.path} and {other.folder.path} are not on the same examples: {reason}.")
    for one, other in combinations(systems, 2):
        if edited := one.config.provenance.environment_files_unlike(other.config.provenance):
            raise DataError(
                f"{one.folder.path} and {other.folder.path} met different environments: {edited[0]} changed between "
                "them. Run the earlier one again."
            )


def _mismatch(one: Settings, other: Settings) -> str | None:
    if one.turns.sha256 != other.turns.sha256:
        contrast = f"{one.subject}, against {'as many others' if one.subject == other.subject else other.subject}"
        return f"{contrast}. Run both with the same --task, --split, --limit and task.* settings"
    if one.simulation != other.simulation:
        differing = "environments" if one.environment or other.environment else "simulated users"
        return f"their {differing} differ ({one.simulation} against {other.simulation})"
    return None
