"""The judge's satisfaction with each reply."""

from collections.abc import Sequence
from dataclasses import replace

from harness import console
from harness.engine.concurrency import for_each
from harness.errors import HarnessError
from harness.plugins import Role, scorer
from harness.records import Sample
from harness.satisfaction.judge import rate_satisfaction
from harness.scoring.statistic import Scoring, Statistic

JUDGE = Role("Scores the results.", needs=("generate|rate",))


@scorer("satisfaction", better="higher", roles={"judge": JUDGE}, calls=1)
async def satisfaction(samples: Sequence[Sample], scoring: Scoring) -> Statistic:
    """The judge's 0–5 score: acceptance, effectiveness, sensitivity, fluency and emotion."""
    signature = f"judge:{scoring.describe('judge')}|agg:mean|scale:0-5"
    if not scoring.speaks("judge"):
        return replace(Statistic.not_applicable(len(samples), signature), flags=("english_only",))
    verdicts: dict[str, dict[str, float] | None] = {}
    with console.progress(f"Judging {scoring.title}", len(samples)) as advance:

        async def judge(sample: Sample) -> None:
            model = scoring.model("judge", sample.id)
            verdicts[sample.id] = await rate_satisfaction(model, sample.turn, sample.response)
            advance()

        failures = await for_each(samples, judge)
    if failures:
        raise HarnessError(
            f"The judge failed on {len(failures)} of {len(samples)} replies. The first failure: {failures[0][1]}\n"
            "Run the same command again to retry them."
        ) from failures[0][1]
    ordered = [verdicts[sample.id] for sample in samples]
    scores = [sum(verdict.values()) if verdict else None for verdict in ordered]
    return Statistic.mean(scores, signature, (0, 5), ordered)
