"""What `harness suite --dry-run` expects. It works before the models, keys and servers are at hand."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.data.dataset import Dataset
from harness.engine.backend import Backend
from harness.engine.concurrency import run_blocking
from harness.runs.conversations import evaluated
from harness.runs.estimate import Outline, declared_demand, estimate_work, training_calls
from harness.runs.resolve.models import check_backends
from harness.studies.suites.jobs import Job, located
from harness.studies.suites.matches import Match

ORDERS = 2


@dataclass
class Step:
    title: str
    examples: int
    calls: dict[str, int]
    """By model, for training, generating and scoring. Empty for a method that cannot be traced."""


@dataclass
class Forecast:
    work: list[Step] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)
    """The models that cannot be used from here as things stand, and why."""

    def totals(self) -> dict[str, int]:
        return dict(sum((Counter(each.calls) for each in self.work), Counter()))


def forecast(jobs: Sequence[Job], matches: Sequence[Match], data_dir: Path | None) -> Forecast:
    found, datasets, sizes = Forecast(), {}, {}
    for job in jobs:
        plan = replace(job.plan, backends={role: Outline(each) for role, each in job.plan.backends.items()})
        calls: defaultdict[str, int] = defaultdict(int)
        with located(job.title):
            if (key := digest([plan.task.name, plan.task_options.model_dump(mode="json")])) not in datasets:
                datasets[key] = Dataset.load(plan.task, plan.task_options, data_dir)
            examples, _ = evaluated(datasets[key], plan.selection.split, plan.selection.limit, plan.environment)
            if plan.trainer:
                datasets[key].require_training_splits()
            demand = declared_demand(plan, datasets[key], Path())
        expected = {
            role: work.calls for role, work in run_blocking(estimate_work(plan, datasets[key], examples)).items()
        }
        trained = run_blocking(training_calls(plan, datasets[key], demand)) if demand else {}
        for role, count in (*expected.items(), *trained.items()):
            calls[job.plan.backends[role].label] += count
        sizes[job] = len(examples)
        found.work.append(Step(job.title, len(examples), dict(calls)))
    for match in matches:
        pairs = min(sizes[match.a], match.request.selection().limit or sizes[match.a])
        found.work.append(Step(match.title, pairs, {match.judge.label: ORDERS * pairs} if match.judge else {}))
    casts = [*(job.plan.backends for job in jobs), *({"judge": match.judge} for match in matches if match.judge)]
    first_roles: dict[str, dict[str, Backend]] = {}
    for role, backend in (each for cast in casts for each in cast.items()):
        first_roles.setdefault(backend.label, {role: backend})
    for label, played in first_roles.items():
        try:
            check_backends(played)
        except HarnessError as error:
            found.unavailable[label] = str(error)
    return found
