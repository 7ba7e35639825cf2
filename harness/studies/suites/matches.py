"""The comparisons that a suite asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.core.errors import ConfigError
from harness.engine.backend import Backend
from harness.metrics.satisfaction import JUDGE
from harness.runs.generation import floor_methods
from harness.runs.resolve.models import named_judge
from harness.runs.resolve.request import Dotted, Request, as_list, merge_request, merged
from harness.runs.results.replies import REFERENCE
from harness.studies.comparing.comparison import CompareOptions, require_judge_for
from harness.studies.suites.jobs import Job, Suite, closest, located, named

NARROWING = ("task", "model", "seed")


@dataclass(frozen=True)
class Match:
    a: Job
    b: Job | str
    """A run, a floor's name or `reference`."""
    request: Request
    judge: Backend | None

    @property
    def title(self) -> str:
        judged = f", judged by {self.judge.label}" if self.judge else ""
        return f"{self.a.title} against {self.b if isinstance(self.b, str) else self.b.title}{judged}"


def make_matches(suite: Suite, jobs: Sequence[Job], flags: Request) -> list[Match]:
    """An entry names its own judge, if it wants one. That takes the suite's options for judges, such as a budget."""
    shared = merged(suite.defaults, flags.dotted())
    of_judges = {key: value for key, value in shared.items() if key.startswith("models.judge.")}
    of_judges.pop("models.judge.name", None)
    matches = []
    for number, entry in enumerate(suite.compare, 1):
        with located(f"compare, entry {number}"):
            matches += _entry_matches({key.lower(): value for key, value in entry.items()}, jobs, of_judges)
    return matches


def _turns(job: Job) -> tuple[object, ...]:
    plan = job.plan
    return plan.task.name, plan.selection.split, plan.selection.limit, plan.task_options.turns_per_dialogue


def _narrowed(name: str, jobs: Sequence[Job], entry: Mapping[str, Any]) -> list[Job]:
    found = named(name, jobs)
    for key in filter(entry.__contains__, NARROWING):
        found = [job for job in found if any(job.has(key, value) for value in as_list(entry[key]))]
        if not found:
            raise ConfigError(f"No run of '{name}' has the {key} {entry[key]}.")
    return found


def _entry_matches(entry: Mapping[str, Any], jobs: Sequence[Job], of_judges: Dotted) -> list[Match]:
    """Each run called `a` meets the `b` with its task, model and seed."""
    if not (entry.get("a") and entry.get("b")):
        raise ConfigError("Name both sides, as in {a: coct, b: direct}.")
    settings = {key: value for key, value in entry.items() if key not in ("a", "b", "criterion", *NARROWING)}
    request = merge_request(None, settings, {"score.criterion": entry.get("criterion")})
    request.require_only("comparing runs", "score", "scorers", "models", "limit")
    request.read(CompareOptions, "score")
    request = request.over(of_judges) if request.names("judge") else request
    judge = named_judge(JUDGE, request).get("judge")
    require_judge_for(request)
    stand_ins = [REFERENCE, *(floor.name for floor in floor_methods())]
    matches = []
    for a in (job for name in as_list(entry["a"]) for job in _narrowed(name, jobs, entry)):
        for name in as_list(entry["b"]):
            b = name.lower() if name.lower() in stand_ins else closest(name, jobs, a.traits)
            if isinstance(b, Job) and _turns(b) != _turns(a):
                raise ConfigError(f"No run of '{name}' has the task, split and limit of {a.title}.")
            matches += [Match(a, b, request, judge)] if b is not a else []
    return matches
