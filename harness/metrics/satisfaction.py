"""The judge's satisfaction with each reply."""

from collections.abc import Sequence
from dataclasses import replace

from harness.core.plugins import Role
from harness.core.records import Sample
from harness.core.typography import PLAIN
from harness.engine.context import Model
from harness.judges.satisfaction import rate_satisfaction
from harness.metrics.judging import Verdict, judge_each, why_unscored
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Scoring, Statistic

JUDGE = Role("Scores the results.", needs=("generate|rate",))


@scorer("satisfaction", better="higher", roles={"judge": JUDGE}, calls=1)
async def satisfaction(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The judge's 0–5 score: acceptance, effectiveness, sensitivity, fluency and emotion."""
    signature = f"judge:{scoring.describe('judge')}|{PLAIN}|agg:mean|scale:0-5"
    if not scoring.speaks("judge"):
        return replace(Statistic.not_applicable(len(samples), signature), flags=("english_only",))
    verdicts = await judge_each(samples, scoring, _ask)
    scores = [sum(each.values()) if each else None for each in verdicts]
    return replace(Statistic.mean(scores, signature, (0, 5), verdicts), flags=why_unscored(samples, scoring, _ask))


async def _ask(judge: Model, sample: Sample) -> Verdict:
    return await rate_satisfaction(judge, sample.turn, sample.response)
