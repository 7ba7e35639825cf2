"""Do a suite's work in order. One failure stops only what depends on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.backends.budget import pooled_budgets
from harness.backends.model_cache import keeping
from harness.core import console
from harness.core.errors import ConfigError, DiskFull, HarnessError, explain
from harness.core.launch import process_count
from harness.engine.concurrency import run_blocking
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import Request
from harness.runs.runner import Places, Run
from harness.runs.training import wait_for_all
from harness.studies.comparing.comparison import Comparing
from harness.studies.comparing.schema import Comparison
from harness.studies.suites.jobs import Job
from harness.studies.suites.matches import Match


@dataclass
class Outcome:
    folders: dict[Job, Path] = field(default_factory=dict)
    """Of the runs that succeeded."""
    comparisons: list[Comparison] = field(default_factory=list)
    failures: list[tuple[str, str]] = field(default_factory=list)
    """What failed, and why."""

    def folder(self, job: Job) -> Path:
        if job not in self.folders:
            raise HarnessError(f"It needs {job.title}, which failed.")
        return self.folders[job]


def run_suite(jobs: Sequence[Job], matches: Sequence[Match], places: Places, train_only: bool) -> Outcome:
    if process_count() > 1 and not train_only:
        raise ConfigError("Only training can be shared. Add --train-only, then run the suite without a launcher.")
    outcome = Outcome()
    steps: list[tuple[str, set[str], Callable[[], None]]] = [
        (
            job.title,
            {each.label for each in job.plan.backends.values()},
            partial(_run, job, places, train_only, outcome),
        )
        for job in jobs
        if job.plan.trainer or not train_only
    ]
    steps += [
        (match.title, {match.judge.label} if match.judge else set(), partial(_compare, match, places, outcome))
        for match in matches
        if not train_only
    ]
    with pooled_budgets():
        for number, (title, _, work) in enumerate(steps, 1):
            console.say(f"\n[{number}/{len(steps)}] {title}", "bold")
            try:
                with keeping({label for _, labels, _ in steps[number:] for label in labels}):
                    work()
            except Exception as error:
                # Other processes would wait for this one for ever, and further calls could not be saved.
                if process_count() > 1 or isinstance(error, DiskFull):
                    raise
                console.fail(explain(error))
                outcome.failures.append((title, explain(error)))
    return outcome


def _run(job: Job, places: Places, train_only: bool, outcome: Outcome) -> None:
    checkpoints = {key: str(outcome.folder(source)) for key, source in job.needs.items()}
    run = Run(make_plan(Request.of(job.values | checkpoints)), places)
    run_blocking(run.train()) if train_only else run_blocking(run.finish())
    wait_for_all()
    outcome.folders[job] = run.folder.path


def _compare(match: Match, places: Places, outcome: Outcome) -> None:
    b = match.b if isinstance(match.b, str) else outcome.folder(match.b)
    found = run_blocking(Comparing(outcome.folder(match.a), b, match.request, False, places.use_cache).finish())
    outcome.comparisons.append(found)
