"""A run's leave-one-out shifts, computed from its samples where the run folder lacks them."""

from contextlib import suppress

from harness.core.errors import HarnessError
from harness.engine.concurrency import run_blocking
from harness.engine.engine import Engine
from harness.runs.results.folder import RunFolder
from harness.runs.results.leave_one_out import LeaveOneOut, stored_leave_one_out
from harness.runs.results.replies import Replies
from harness.runs.results.schema import Result
from harness.runs.scoring import apply_scorer, free_scorers, scoring_of, signed


def leave_one_out_of(folder: RunFolder, result: Result) -> LeaveOneOut:
    """The folder is only read. What its samples cannot supply is left out, and those scores go unranked."""
    leave_one_out = stored_leave_one_out(folder)
    lengths = {
        len(shifts) for system in (leave_one_out.metrics, *leave_one_out.floors.values()) for shifts in system.values()
    }
    if lengths - {0, result.dialogues}:
        leave_one_out = LeaveOneOut()
    if result.metrics.keys() - leave_one_out.metrics.keys():
        with suppress(HarnessError):
            run_blocking(_complete(leave_one_out, Replies.open(folder.path)))
    return leave_one_out


async def _complete(leave_one_out: LeaveOneOut, run: Replies) -> None:
    settings = run.config.settings
    async with Engine({}) as engine:
        scoring = scoring_of(settings, engine, settings.score.options())
        floors = run.floors.keys() & run.folder.floor_samples(run.samples).keys()
        for system in (run, *map(run.replaced_by, sorted(floors))):
            known = leave_one_out.floors.get(system.stand_in, {}) if system.stand_in else leave_one_out.metrics
            missing = {name: metric for name, metric in system.metrics.items() if name not in known}
            statistics = {name: kept for name in missing if (kept := system.stored(name))}
            for scorer in (scorer for scorer in free_scorers() if scorer.name in missing):
                for name, statistic in (await apply_scorer(scorer, system.samples, scoring)).items():
                    if name in missing and signed(statistic.signature, settings) == missing[name].signature:
                        statistics[name] = statistic
            for name, statistic in statistics.items():
                leave_one_out.add(name, statistic, system.samples, system.stand_in)
