"""`harness probe --assessor`: does an assessor notice the moment at which a real conversation succeeds?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from harness.core import console
from harness.core.errors import ConfigError, DataError
from harness.core.hashing import digest
from harness.core.plugins import Role
from harness.core.records import ASSESSOR, Dialogue
from harness.core.settings import Decoding, ScoreOptions
from harness.data.dataset import Dataset
from harness.engine.concurrency import for_each, raise_failures
from harness.engine.context import Trace
from harness.engine.engine import Engine
from harness.environments._goal_driven import Assessment, GoalDriven
from harness.environments.environment import Environment, Scene
from harness.metrics.intervals import Estimate, estimate
from harness.metrics.statistic import PERCENT, Statistic
from harness.runs.resolve.lookup import find_environment, find_task, load_plugins
from harness.runs.resolve.models import check_backends, create_backends, unused_roles
from harness.runs.resolve.request import Request
from harness.runs.results.summary import is_mostly_unscored
from harness.runs.runner import Places
from harness.studies.probe import Separation, separation

# The training split has the most labelled dialogues, and choosing an assessor by it leaves the test cases unseen.
DEFAULTS = {"task": "persuasionforgood", "split": "train", "task.protocol": "ppdpp"}
SUCCEEDS_AT = "succeeds_at"
"""The private value of a dialogue that gives the position of the user's utterance with which it succeeded."""


@dataclass(frozen=True)
class Cut:
    """The assessor's verdicts on the dialogues when they are cut at one side of their success."""

    successes: Estimate
    """The percentage that it calls a success."""
    mean_value: float | None


@dataclass(frozen=True)
class AssessorProbe:
    assessor: str
    task: str
    split: str
    dialogues: int
    before: Cut
    after: Cut
    separation: Separation
    """Of the values after from those before. It counts the dialogues in which either had no readable verdict."""


async def probe_assessor(request: Request, places: Places) -> AssessorProbe:
    request.require_only("probing an assessor", "task", "split", "limit", "seed", "models", "plugins", "environment")
    if request.names("judge"):
        raise ConfigError("Probe --judge and --assessor in two commands, since they are tried on different texts.")
    load_plugins(request)
    request, roles = request.over(DEFAULTS), {ASSESSOR: Role("Is probed.")}
    for role in unused_roles(roles, request):
        raise ConfigError(f"Probing an assessor calls no {role}.")
    task, work, backends = find_task(request), request.selection(), create_backends(roles, request)
    dataset = Dataset.load(task, request.read(task.options, "task"), places.data_dir)
    spec = find_environment(request, task)
    cases = sorted(filter(_can_be_cut, dataset.dialogues(work.split)), key=lambda case: digest(case.id))[: work.limit]
    if not (cases and spec and isinstance(rules := spec.create(), GoalDriven)):
        raise DataError(
            f"The {work.split} split of '{dataset.name}' does not say where its dialogues succeed. "
            f"Use --task {DEFAULTS['task']}."
        )
    environment = Environment(spec, request.read(spec.options, "environment"))
    check_backends(backends)
    found: dict[str, list[Assessment]] = {}
    async with Engine(backends, Decoding(), work.seed, places.use_cache) as engine:
        with console.progress("Assessing", len(cases), 0) as advance:

            async def assess(case: Dialogue) -> None:
                scene = Scene(engine, Trace(case.id), dataset, case, environment, dataset.options.simulator)
                turns = (dataset.turn(case.id, replace(case, goal=None), case.utterances[:end]) for end in _ends(case))
                found[case.id] = [await rules.assess(turn, scene) for turn in turns]
                advance()

            raise_failures(await for_each(cases, assess), ASSESSOR, f"{len(cases)} dialogues")
    before, after = ({case.id: found[case.id][side].value for case in cases} for side in (0, 1))
    read = [case.id for case in cases if None not in (before[case.id], after[case.id])]
    unscored = len(cases) - len(read)
    read = [] if is_mostly_unscored(len(read), unscored) else read
    apart = separation({id: id for id in read}, after, before)
    early, late = (_cut([found[id][side] for id in read], read) for side in (0, 1))
    return AssessorProbe(
        backends[ASSESSOR].label, dataset.name, work.split, len(cases), early, late, replace(apart, unscored=unscored)
    )


def _ends(case: Dialogue) -> tuple[int, int]:
    """Both cuts follow an utterance of the user's, as an assessment in a simulation does."""
    at = case.private[SUCCEEDS_AT]
    earlier = (place + 1 for place in range(at) if case.utterances[place].speaker == "user")
    return max(earlier, default=0), at + 1


def _can_be_cut(case: Dialogue) -> bool:
    return SUCCEEDS_AT in case.private and _ends(case)[0] > 0


def _cut(assessments: Sequence[Assessment], dialogues: Sequence[str]) -> Cut:
    successes = Statistic.mean([100 * each.is_success for each in assessments], PERCENT, (0, 100))
    values = [each.value for each in assessments if each.value is not None]
    return Cut(estimate(successes, dialogues, ScoreOptions().resamples), fmean(values) if values else None)
