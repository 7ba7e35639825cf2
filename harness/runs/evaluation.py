"""Score samples, and the floors on the same turns."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from harness.backends.base import Backend
from harness.config.settings import Decoding, ScoreOptions
from harness.engine.engine import Engine
from harness.errors import DataError, HarnessError
from harness.hashing import digest
from harness.plugins import ScorerSpec, outside_code
from harness.records import Sample
from harness.runs.caveats import caveats
from harness.runs.files import to_json, write_file, write_text
from harness.runs.folder import RunFolder
from harness.runs.schema import FloorReply, Floors, Metric, Result, RunConfig
from harness.scoring.intervals import estimate
from harness.scoring.statistic import Scoring, Statistic

ENOUGH_DIALOGUES = 30
MANY = 0.2
MOSTLY = 0.5


@dataclass(frozen=True)
class Panel:
    """The scorers to apply, and the models that they call."""

    scorers: Sequence[ScorerSpec]
    options: ScoreOptions
    backends: Mapping[str, Backend]
    use_cache: bool


async def score_folder(folder: RunFolder, panel: Panel) -> Result:
    """Score a run's samples, add to the scores that it has, and write `metrics.json` last."""
    config, samples = folder.config(), folder.samples()
    expected = config.settings.turns.count
    if len({sample.id for sample in samples}) != expected or len(samples) != expected:
        raise DataError(
            f"{folder.samples_file} has {len(samples)} lines for {expected} turns. "
            "If the run is unfinished, run its command again."
        )
    result = await score_samples(config, samples, folder.floors(), panel, folder)
    write_file(folder.metrics_file, result)
    return result.model_copy(update={"folder": folder.path})


async def score_samples(
    config: RunConfig,
    samples: Sequence[Sample],
    floors: Floors,
    panel: Panel,
    folder: RunFolder | None = None,
) -> Result:
    earlier = folder.result() if folder else None
    metrics = dict(earlier.metrics) if earlier else {}
    floor_metrics = {name: dict(earlier.floors.get(name, {})) if earlier else {} for name in floors.replies}
    floor_samples = {
        name: [_answered_by_floor(sample, replies[sample.id]) for sample in samples]
        for name, replies in floors.replies.items()
    }
    strategies, language = config.settings.strategies, config.settings.task.get("language")
    async with Engine(panel.backends, Decoding(), config.settings.seed or 0, panel.use_cache) as engine:

        async def measure(scorer: ScorerSpec, title: str, replies: Sequence[Sample]) -> tuple[Statistic, Metric]:
            statistic = await apply_scorer(scorer, replies, Scoring(engine, panel.options, strategies, title, language))
            return statistic, _summarise(scorer, statistic, replies, panel.options)

        for scorer in panel.scorers:
            statistic, metric = await measure(scorer, config.name, samples)
            metric.flags += config.provenance.flags
            if any(engine.signature(role) == config.provenance.reward for role in scorer.roles):
                metric.flags.append("judge_is_reward")
            models = "+".join(engine.backend(role).label for role in scorer.roles)
            variant = models or ("edited" if outside_code(scorer.score) else panel.options.tokenizer)
            name = _free_name(scorer.name, variant, metric, metrics)
            metrics[name] = metric
            for floor, replies in floor_samples.items():
                floor_metrics[floor][name] = (await measure(scorer, floor, replies))[1]
            if folder and statistic.details:
                lines = (
                    {"id": sample.id, "value": value} for sample, value in zip(samples, statistic.details, strict=True)
                )
                write_text(folder.path / "scores" / f"{quote(name, safe='')}.jsonl", "".join(map(to_json, lines)))

    calls = [call for sample in samples for call in sample.calls]
    return Result(
        examples=len(samples),
        dialogues=len({sample.dialogue for sample in samples}),
        metrics=metrics,
        floors=floor_metrics,
        flags=dict(Counter(flag for sample in samples for flag in sample.flags).most_common()),
        usage={
            "calls": len(calls),
            "prompt_tokens": sum(call.prompt_tokens for call in calls),
            "completion_tokens": sum(call.tokens for call in calls),
        },
        notes=caveats(config, samples, metrics),
    )


def _answered_by_floor(sample: Sample, reply: FloorReply) -> Sample:
    return replace(sample, emotion=None, concepts=(), flags=(), calls=(), **reply.model_dump())


async def apply_scorer(scorer: ScorerSpec, samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    outcome = scorer.score(samples, scoring)
    outcome = await outcome if inspect.isawaitable(outcome) else outcome
    statistic = outcome if isinstance(outcome, Statistic) else Statistic.mean(list(outcome), "agg:mean")
    if not scorer.code and (code := outside_code(scorer.score)):
        statistic = replace(statistic, signature=f"{statistic.signature}|code:{code[:8]}")
    if len(statistic.counts) != len(samples):
        raise HarnessError(
            f"The scorer '{scorer.name}' gave {len(statistic.counts)} values for {len(samples)} samples."
        )
    return statistic


def _summarise(scorer: ScorerSpec, statistic: Statistic, samples: Sequence[Sample], options: ScoreOptions) -> Metric:
    found = estimate(statistic, [sample.dialogue for sample in samples], options.resamples)
    missing = statistic.unscored / max(1, statistic.unscored + found.turns)
    if scorer.roles and missing > MOSTLY:
        found = replace(found, value=None, low=None, high=None)  # the few verdicts left are no fair sample
    few = found.value is not None and found.dialogues < ENOUGH_DIALOGUES
    doubts = {"few_dialogues": few, "many_unscored": missing > MANY}
    return Metric(
        value=found.value,
        low=found.low,
        high=found.high,
        n=found.turns,
        unscored=statistic.unscored,
        flags=[*statistic.flags, *(name for name, applies in doubts.items() if applies)],
        signature=statistic.signature,
        better=scorer.better,
    )


def _free_name(name: str, variant: str, metric: Metric, taken: Mapping[str, Metric]) -> str:
    """A score from another judge or tokeniser stands beside the earlier one, and never replaces it."""
    names = (name, f"{name}/{variant}", f"{name}/{variant}#{digest(metric.signature)[:8]}")
    return next(each for each in names if each not in taken or taken[each].signature == metric.signature)
