"""Score samples, and the floors on the same turns."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import inf, isclose

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.records import ASSESSOR, Format, Sample, clusters
from harness.core.settings import Decoding, ScoreOptions
from harness.core.storage import write_file
from harness.core.typography import PLAIN
from harness.engine.asking import RESPONDER
from harness.engine.backend import Backend
from harness.engine.engine import Engine
from harness.engine.filling import format_notes
from harness.engine.served import FILE_NAME, same_weights
from harness.environments.environment import REPLAY, EnvironmentSpec, standard_environment
from harness.metrics.scorer import SCORERS, ScorerSpec
from harness.metrics.statistic import Scoring, Statistic, as_statistic
from harness.metrics.strategy_reader import StrategyReader
from harness.runs.analysis.analyse import analyse, stored_analyses
from harness.runs.results.caveats import caveats, run_flags, tells_nothing_apart
from harness.runs.results.eligibility import remarks_among, reviewed
from harness.runs.results.folder import RunFolder
from harness.runs.results.replies import Replies
from harness.runs.results.samples import write_scores
from harness.runs.results.schema import EnvironmentSection, Metric, Result, RunConfig, Settings
from harness.runs.results.summary import LeaveOneOut, stored_leave_one_out, summarise

PLAIN_SUFFIX = "/plain-text"
PLAIN_NOTE = (
    f"Scores that end in {PLAIN_SUFFIX} ignore typography, as new runs' do. "
    "Those beside them were stored by an earlier release, which did not."
)


@dataclass(frozen=True)
class Panel:
    """The scorers to apply, and the models that they call."""

    scorers: Sequence[ScorerSpec]
    options: ScoreOptions
    backends: Mapping[str, Backend]
    use_cache: bool
    reader: StrategyReader | None = None


async def score_folder(folder: RunFolder, panel: Panel) -> Result:
    """Score a run's samples, add to the scores that it has, and write `metrics.json` last."""
    samples = folder.samples()
    stored_analyses(folder)  # damage is reported before any judge is called
    async with same_weights(folder.path / FILE_NAME, panel.backends):
        result = await score_samples(folder.config(), samples, folder.floor_samples(samples), panel, folder)
    if notes := [each.caveat for each in panel.backends.values() if each.caveat]:
        with folder.amending() as config:  # the scores stay when the run is next scored without this judge
            config.provenance.notes = list(dict.fromkeys([*config.provenance.notes, *notes]))
    write_file(folder.metrics_file, result)
    return result.model_copy(update={"folder": folder.path})


async def score_samples(
    config: RunConfig,
    samples: Sequence[Sample],
    floors: Mapping[str, Sequence[Sample]],
    panel: Panel,
    folder: RunFolder | None = None,
) -> Result:
    settings, earlier = config.settings, folder.result() if folder else None
    metrics = dict(earlier.metrics) if earlier else {}
    floor_metrics = {name: dict(earlier.floors.get(name, {})) if earlier else {} for name in floors}
    stored = {"": metrics, **floor_metrics}
    leave_one_out = stored_leave_one_out(folder) if folder and earlier else LeaveOneOut()

    async with Engine(panel.backends, Decoding(), settings.seed or 0, panel.use_cache) as engine:
        systems = {"": samples, **floors}
        scorings = {
            floor: scoring_of(settings, engine, panel.options, floor or config.name, panel.reader) for floor in systems
        }
        own: dict[str, Statistic] = {}
        for scorer in panel.scorers:
            models = "+".join(engine.backend(role).label for role in scorer.roles)
            variant = models or ("edited" if scorer.origin or scorer.reads_corpus else panel.options.tokenizer)
            found: defaultdict[str, dict[str, tuple[Statistic, Metric]]] = defaultdict(dict)
            for floor, replies in systems.items():
                for plain_name, statistic in (await apply_scorer(scorer, replies, scorings[floor])).items():
                    metric = summarise(statistic, replies, scorer.better, panel.options.resamples, bool(scorer.roles))
                    metric.signature = signed(metric.signature, settings)
                    found[plain_name][floor] = statistic, metric
            for plain_name, scored in found.items():
                new = {floor: metric for floor, (_, metric) in scored.items()}
                name = _free_name(plain_name, variant, new, stored)
                for floor, (statistic, metric) in scored.items():
                    stored[floor][name] = metric
                    leave_one_out.add(name, statistic, systems[floor], floor)
                    if not floor:
                        own[name] = statistic
                        metric.flags += run_flags(config, map(engine.signature, scorer.roles.keys() - {RESPONDER}))
                        metric.flags += ["own_sampling"] if scorer.roles and engine.notes(*scorer.roles) else []
                    if folder and (statistic.details or not scorer.is_free):
                        write_scores(folder.scores_file(name, floor), systems[floor], statistic)
        if folder:
            run = Replies(folder, config, samples, metrics, floor_metrics)
            write_file(folder.analyses_file, analyse(run, own, scorings[""]))
            leave_one_out.write(folder)

    calls = [call for sample in samples for call in sample.calls]
    notes = caveats(config, samples, metrics) + [PLAIN_NOTE] * any(name.endswith(PLAIN_SUFFIX) for name in metrics)
    if settings.environment and ASSESSOR in settings.environment.roles:
        others = {name: each for name, each in floor_metrics.items() if name != settings.method.name}
        notes += tells_nothing_apart([metrics], others)
    formats = (earlier.formats if earlier else {}) | _formats(samples) | engine.formats
    notes += format_notes(formats)
    notes += [each.caveat for each in panel.backends.values() if each.caveat]  # `harness score` brings new judges
    result = Result(
        examples=len(samples),
        dialogues=len({sample.dialogue for sample in samples}),
        clusters=len(set(clusters(samples))) if any(sample.cluster for sample in samples) else None,
        metrics=metrics,
        floors=floor_metrics,
        flags=dict(Counter(flag for sample in samples for flag in sample.flags).most_common()),
        remarks=remarks_among(samples),
        usage={
            "calls": len(calls),
            "prompt_tokens": sum(call.prompt_tokens for call in calls),
            "completion_tokens": sum(call.tokens for call in calls),
        },
        formats=formats,
        notes=list(dict.fromkeys(notes)),
    )
    return reviewed(result)


def _formats(samples: Sequence[Sample]) -> dict[str, dict[Format, int]]:
    calls = [call for sample in samples for call in (*sample.calls, *sample.simulator_calls)]
    formats: dict[str, dict[Format, int]] = {}
    for (role, format), count in Counter((call.role, call.format) for call in calls if call.format).items():
        formats.setdefault(role, {})[format] = count
    return formats


def free_scorers() -> list[ScorerSpec]:
    """The built-in scorers that need neither a model nor the corpus, and so can always be computed again."""
    return [spec for spec in SCORERS.all().values() if spec.is_free]


def scoring_of(
    settings: Settings, engine: Engine, options: ScoreOptions, title: str = "", reader: StrategyReader | None = None
) -> Scoring:
    played: EnvironmentSection | EnvironmentSpec | None = settings.environment
    if settings.is_simulated and not played:
        played = standard_environment(settings.models["simulator"].backend == REPLAY).spec
    endings, pays = (played.endings, played.pays) if played else ((), False)
    cap = settings.task.simulator.get("max_turns", inf)
    return Scoring(engine, options, settings.strategies, title, settings.task.language, endings, pays, reader, cap)


async def apply_scorer(scorer: ScorerSpec, samples: Sequence[Sample], scoring: Scoring) -> dict[str, Statistic]:
    """A scorer's statistics, by the names of their metrics."""
    with scorer.origin.watched() if scorer.origin else nullcontext():
        outcome = scorer.score(samples, scoring)
        outcome = await outcome if inspect.isawaitable(outcome) else outcome
    statistics = {}
    for key, part in outcome.items() if isinstance(outcome, Mapping) else [("", outcome)]:
        name = scorer.name if key == "" else f"{scorer.name}/{key}"
        statistic = as_statistic(part, name)
        if key != "":
            statistic = replace(statistic, signature=f"{statistic.signature}|part:{key}")
        if scorer.origin:
            statistic = replace(statistic, signature=f"{statistic.signature}|code:{scorer.origin.digest()[:8]}")
        if len(statistic.counts) != len(samples):
            raise HarnessError(f"The scorer '{name}' gave {len(statistic.counts)} values for {len(samples)} samples.")
        statistics[name] = statistic
    return statistics


def signed(signature: str, settings: Settings) -> str:
    return "|".join(filter(None, (signature, settings.simulation)))


def _free_name(name: str, variant: str, new: Mapping[str, Metric], stored: Mapping[str, Mapping[str, Metric]]) -> str:
    """A score from another judge, tokeniser or definition stands beside the earlier one, and never replaces it.

    `new` and `stored` are by system. Where ignoring typography changes no value, only the signature is renewed.
    """
    floor, metric = next(iter(new.items()))
    for free in (name, f"{name}/{variant}"):
        taken = stored[floor].get(free)
        if taken and taken.signature == metric.signature.replace(f"|{PLAIN}", "") != metric.signature:
            if all(_same_value(stored[system].get(free), each) for system, each in new.items()):
                return free
            free += PLAIN_SUFFIX
            taken = stored[floor].get(free)
        if taken is None or taken.signature == metric.signature:
            return free
    return f"{name}/{variant}#{digest(metric.signature)[:8]}"


def _same_value(earlier: Metric | None, metric: Metric) -> bool:
    if earlier is None or earlier.value is None:
        return True
    return metric.value is not None and isclose(earlier.value, metric.value, abs_tol=1e-9)
