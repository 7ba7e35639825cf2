"""The judge's score of each reply."""

from collections.abc import Sequence
from dataclasses import replace

from harness.core.plugins import Role
from harness.core.records import Sample
from harness.core.typography import PLAIN
from harness.engine.context import Model
from harness.judges.satisfaction import SATISFACTION, rate_satisfaction
from harness.metrics.judging import Verdict, judge_each, judge_flags
from harness.metrics.scorer import scorer
from harness.metrics.statistic import OWN_SCALE, Scoring, Statistic

JUDGE = Role("Scores the results.", needs=("generate|rate",))


@scorer("satisfaction", better="higher", roles={"judge": JUDGE})
async def satisfaction(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The judge's 0–5 score. A reward plugin or a classifier has its own scale, and its score is named `reward`."""
    if not scoring.speaks("judge"):
        return replace(Statistic.not_applicable(len(samples), _signature(scoring)), flags=("english_only",))
    verdicts = await judge_each(samples, scoring, _ask)
    scores = [sum(each.values()) if each else None for each in verdicts]
    # The signature comes last, since it covers the files that a reward has just read.
    statistic = Statistic.mean(scores, _signature(scoring), scoring.model("judge", "").bounds, verdicts)
    return replace(statistic, flags=judge_flags(samples, scoring, _ask))


def judge_signature(scoring: Scoring) -> str:
    """How the signature of any metric that rests on the judge's scores begins."""
    judge = f"judge:{scoring.describe('judge')}"
    if not scoring.model("judge", "").can("rate"):
        judge += f"|{SATISFACTION.signature(scoring.options.probabilities)}"
    return f"{judge}|{OWN_SCALE if _has_own_scale(scoring) else PLAIN}"


def _signature(scoring: Scoring) -> str:
    return f"{judge_signature(scoring)}|agg:mean" + ("" if _has_own_scale(scoring) else "|scale:0-5")


def _has_own_scale(scoring: Scoring) -> bool:
    return scoring.model("judge", "").can("reward")


async def _ask(judge: Model, sample: Sample, probabilities: bool) -> Verdict:
    # A chat judge is not told the agent's goal. A reward is, as it was in training.
    turn = replace(sample.turn, goal=sample.goal) if judge.can("reward") else sample.turn
    return await rate_satisfaction(judge, turn, sample.response, sample.strategy, probabilities=probabilities)
