"""`harness analyse`: bring a run's analyses up to date, and add a planner's values, as in the ToSCA paper's Table 2."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from harness.core import console
from harness.core.errors import ConfigError
from harness.core.hashing import digest
from harness.core.language import language_name
from harness.core.plugins import Role
from harness.core.records import Label, Sample, Turn
from harness.core.settings import Decoding, ScoreOptions
from harness.core.storage import can_write_in, read_file, write_file
from harness.engine.concurrency import for_each, raise_failures
from harness.engine.context import Context, Trace
from harness.engine.engine import Engine
from harness.metrics.satisfaction import JUDGE, satisfaction
from harness.metrics.statistic import Statistic
from harness.runs.analysis.analyse import analyse, stored_analyses
from harness.runs.analysis.schema import Analyses, Values
from harness.runs.generation import set_up
from harness.runs.method import METHODS
from harness.runs.resolve.checkpoint import IN_RUN, MANIFEST, Checkpoint, Manifest
from harness.runs.resolve.lookup import choose_scorers, load_plugins
from harness.runs.resolve.models import check_backends, create_backends, require_language, unused_roles
from harness.runs.resolve.profiles import with_roles_in_use
from harness.runs.resolve.request import Request
from harness.runs.results.caveats import LOCAL_NOTE, flag_notes
from harness.runs.results.replies import REFERENCE, Replies
from harness.runs.results.schema import Metric
from harness.runs.results.summary import summarise
from harness.runs.scoring import apply_scorer, scoring_of, signed

OWN = "run"
REWARD = Role("Scores each reply.", needs=JUDGE.needs)
SCALE_NOTE = "Q is the planner's value of each reply's strategy. It compares only under this one checkpoint."
NO_REWARD_NOTE = "No reward is given. The planner was trained with {reward}: name that model with --reward."


async def update_analyses(path: Path, request: Request, use_cache: bool) -> tuple[Replies, Analyses, Path | None]:
    """The run, its analyses, and their file unless the folder is read-only."""
    request.require_only("analysing a run", "checkpoint", "models", "plugins")
    load_plugins(request)
    run = Replies.open(path)
    settings = run.config.settings
    valuing = Valuing(run, request, use_cache) if request.checkpoint else None
    if not valuing and (key := request.first_key("models.")):
        raise ConfigError(f"{key} has no effect without --checkpoint.")
    options = settings.score.options()
    file = run.folder.analyses_file if can_write_in(path) else None
    with run.folder.lock() if file else nullcontext():
        earlier = stored_analyses(run.folder)
        groups = (
            *earlier.by_gold_strategy.values(),
            *earlier.by_predicted_strategy.values(),
            *earlier.by_round.values(),
        )
        analysed = {name for group in groups for name in group.metrics}
        statistics = {name: kept for name in run.metrics if (kept := run.stored(name))}
        async with Engine({}) as engine:
            scoring = scoring_of(settings, engine, options)
            for scorer in choose_scorers(simulated=settings.is_simulated, environment=settings.environment):
                for name, statistic in (await apply_scorer(scorer, run.samples, scoring)).items():
                    # Groups that follow an earlier definition stay, since the run's own score does too.
                    if name in run.metrics and (
                        run.metrics[name].signature == signed(statistic.signature, settings)
                        or name not in analysed | statistics.keys()
                    ):
                        statistics[name] = statistic
        analyses = analyse(run, {name: statistics[name] for name in run.metrics if name in statistics}, scoring)
        if valuing:
            analyses.values.update([await valuing.finish(options)])
        if file:
            write_file(file, analyses)
    return run, analyses, file


class Valuing:
    """Creating one checks all that is cheap to check. It loads and writes nothing."""

    def __init__(self, run: Replies, given: Request, use_cache: bool) -> None:
        self._run, self._use_cache = run, use_cache
        self._checkpoint = Checkpoint.open(Path(str(given.checkpoint)))
        manifest, settings = self._checkpoint.manifest, run.config.settings
        self._method = METHODS.get(manifest.method)
        if self._method.values is None:
            raise ConfigError(f"The checkpoint's method, '{manifest.method}', learns no Q values.")
        if not settings.strategies or not any(sample.history for sample in run.samples):
            raise ConfigError("A planner needs each reply's dialogue and a list of strategies, which this run lacks.")
        # Only the free reward is called without being named.
        free = {"models.reward.name": "local"} if str(manifest.reward).startswith("local#") else {}
        request = given.over(self._checkpoint.defaults(given) | free)
        if with_roles_in_use(self._method, request).roles != self._method.roles:
            raise ConfigError("The checkpoint was trained without the part of its method that learns Q values.")
        roles = {
            name: replace(role, needs=tuple(set(role.needs) - {"weights"})) for name, role in self._method.roles.items()
        }
        roles |= {"reward": REWARD} if request.names("reward") else {}
        if unused := unused_roles(roles, given):
            raise ConfigError(f"No {unused[0]} is called here, so its settings have no effect.")
        backends = create_backends(roles, request, manifest.profile)
        require_language(backends, settings.task.language)
        check_backends(backends)
        self._reward = backends.pop("reward", None)
        self._backends = self._checkpoint.apply(backends)
        self._options = request.read(self._method.options, "method")
        self._decoding = request.read(Decoding, "decoding")

    async def finish(self, options: ScoreOptions) -> tuple[str, Values]:
        """The values, and their key in `analyses.json`."""
        run, manifest, labels = self._run, self._checkpoint.manifest, self._run.config.settings.strategies
        others = [name for name in run.stand_ins() if name != REFERENCE or not run.config.settings.is_simulated]
        systems = {OWN: run} | {name: run.replaced_by(name) for name in others}
        known = await self._q_values([sample for system in systems.values() for sample in system.samples])
        signature = f"planner:{manifest.method}#{manifest.sha256[:8]}|agg:mean"

        def mean(system: Replies, statistic: Statistic, judges: Sequence[str] = ()) -> Metric:
            metric = summarise(statistic, system.samples, "higher", options.resamples, bool(judges))
            metric.flags += system.flags(judges)
            return metric

        def mean_q(system: Replies) -> Metric:
            if not any(sample.strategy for sample in system.samples):
                return mean(system, Statistic.not_applicable(len(system.samples), signature))
            chosen = [
                dict(zip(labels, known[each.turn], strict=True)).get(str(each.strategy)) for each in system.samples
            ]
            return mean(system, Statistic.mean(chosen, signature))

        found = {name: {"q": mean_q(system)} for name, system in systems.items()}
        found[OWN]["q"].flags += ["own_planner"] if self._chose_the_strategies() else []
        reward = ""
        if self._reward:
            async with Engine({"judge": self._reward}, use_cache=self._use_cache) as engine:
                reward = engine.signature("judge")
                for name, system in systems.items():
                    scoring = scoring_of(run.config.settings, engine, options, system.name)
                    found[name]["reward"] = mean(system, await satisfaction(system.samples, scoring), [reward])
        notes = {
            SCALE_NOTE: True,
            f"The checkpoint was trained on {manifest.task}, with other strategies.": manifest.strategies != labels,
            NO_REWARD_NOTE.format(reward=manifest.reward): not reward,
            LOCAL_NOTE: reward.startswith("local#"),
        }
        flagged = flag_notes(metric for metrics in found.values() for metric in metrics.values())
        return digest([manifest.sha256, reward])[:12], Values(
            checkpoint=manifest.sha256,
            systems=found,
            best_q=mean(run, Statistic.mean([max(known[sample.turn]) for sample in run.samples], signature)),
            notes=[*(note for note, applies in notes.items() if applies), *flagged],
        )

    async def _q_values(self, samples: Sequence[Sample]) -> dict[Turn, Sequence[float]]:
        """Once per history, however many systems replied to it."""
        method, turns = self._method, list({sample.turn: sample for sample in samples}.values())
        known: dict[Turn, Sequence[float]] = {}
        async with Engine(self._backends, self._decoding, seed=0, use_cache=self._use_cache) as engine:
            shared = await set_up(method, self._options, engine, None, self._checkpoint)
            with console.progress("Planning", len(turns)) as advance:

                async def plan(sample: Sample) -> None:
                    assert method.values is not None
                    context = Context(engine, Trace(sample.id), self._options, shared)
                    known[sample.turn] = await method.values(self._as_in_training(sample), context)
                    advance()

                failures = await for_each(turns, plan)
        raise_failures(failures, "planner", f"{len(turns)} turns")
        return known

    def _as_in_training(self, sample: Sample) -> Turn:
        settings = self._run.config.settings
        language = language_name(settings.task.language)
        turn = replace(
            sample.turn, goal=sample.goal, strategies=tuple(map(Label, settings.strategies)), language=language
        )
        is_withheld = self._checkpoint.manifest.protocol.get("task.background") == "none"
        return replace(turn, description=None, emotion=None) if is_withheld else turn

    def _chose_the_strategies(self) -> bool:
        settings, sha256 = self._run.config.settings, self._checkpoint.manifest.sha256
        if getattr(settings.method, "strategy", None):
            return False
        if settings.train:
            manifest = self._run.folder.path / IN_RUN / MANIFEST
            return manifest.exists() and read_file(manifest, Manifest).sha256 == sha256
        return settings.checkpoint is not None and settings.checkpoint.sha256 == sha256
