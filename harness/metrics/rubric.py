"""A model's ratings on the 1–5 rubric."""

from collections.abc import Sequence
from dataclasses import replace

from harness.core.plugins import Role
from harness.core.records import Sample
from harness.core.typography import PLAIN
from harness.judges.criteria import HIGHEST, LOWEST, REPORTED, applies
from harness.judges.rubric import RUBRIC, rate_reply
from harness.metrics.judging import judge_each, judge_flags
from harness.metrics.scorer import scorer
from harness.metrics.statistic import Scoring, Statistic, mean_where

RATER = Role("Scores the results.", needs=("generate",))


@scorer("rubric", better="higher", roles={"judge": RATER})
async def rubric(samples: Sequence[Sample], scoring: Scoring) -> dict[str, Statistic]:
    """A chat model's 1–5 ratings: fluency, emotion, acceptance, effectiveness, sensitivity, alignment, satisfaction."""
    asked = RUBRIC.signature(scoring.options.probabilities)
    signature = f"judge:{scoring.describe('judge')}|{asked}|{PLAIN}|agg:mean|scale:{LOWEST}-{HIGHEST}"
    verdicts = await judge_each(samples, scoring, rate_reply)

    def mean(dimension: str) -> Statistic:
        grades = [each.get(dimension) if each else None for each in verdicts]
        statistic = mean_where(grades, [applies(dimension, each) for each in samples], signature, (LOWEST, HIGHEST))
        return replace(statistic, flags=("model_rated", *judge_flags(samples, scoring, rate_reply)))

    return {dimension: mean(dimension) for dimension in REPORTED}
