"""A run's influence, computed from its samples where the run folder lacks it."""

from contextlib import suppress

from harness.core.errors import HarnessError
from harness.core.options import parse
from harness.core.settings import ScoreOptions
from harness.engine.concurrency import run_blocking
from harness.engine.engine import Engine
from harness.runs.results.folder import RunFolder
from harness.runs.results.leave_one_out import Influence, stored_influence
from harness.runs.results.replies import Replies
from harness.runs.results.schema import Result
from harness.runs.scoring import apply_scorer, free_scorers, scoring_of, signed, stored_options


def influence_of(folder: RunFolder, result: Result) -> Influence:
    """The folder is only read. What its samples cannot supply is left out, and those scores go unranked."""
    influence = stored_influence(folder)
    lengths = {len(shifts) for system in (influence.metrics, *influence.floors.values()) for shifts in system.values()}
    if lengths - {0, result.dialogues}:
        influence = Influence()
    if result.metrics.keys() - influence.metrics.keys():
        with suppress(HarnessError):
            run_blocking(_complete(influence, Replies.open(folder.path)))
    return influence


async def _complete(influence: Influence, run: Replies) -> None:
    settings = run.config.settings
    async with Engine({}) as engine:
        scoring = scoring_of(settings, engine, parse(ScoreOptions, "score.", stored_options(settings)))
        floors = run.floors.keys() & run.folder.floor_samples(run.samples).keys()
        for system in (run, *map(run.replaced_by, sorted(floors))):
            known = influence.floors.get(system.stand_in, {}) if system.stand_in else influence.metrics
            missing = {name: metric for name, metric in system.metrics.items() if name not in known}
            statistics = {name: kept for name in missing if (kept := system.stored(name))}
            for scorer in (scorer for scorer in free_scorers() if scorer.name in missing):
                for name, statistic in (await apply_scorer(scorer, system.samples, scoring)).items():
                    if name in missing and signed(statistic.signature, settings) == missing[name].signature:
                        statistics[name] = statistic
            for name, statistic in statistics.items():
                influence.add(name, statistic, system.samples, system.stand_in)
