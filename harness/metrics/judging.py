"""Have the judge read every sample, once however many scorers use its verdicts."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakKeyDictionary

from harness.core import console
from harness.core.records import Sample
from harness.engine.concurrency import for_each, raise_failures
from harness.engine.context import Model
from harness.metrics.statistic import Scoring

Verdict = dict[str, float] | None
Ask = Callable[[Model, Sample], Awaitable[Verdict]]

# By a call's flag: the metric's flag, and what the judge did.
CAUSES = {
    "too_long": ("judge_too_long", "had no room for the prompt. Name a judge with a longer window"),
    "refusal": ("judge_refused", "refused to answer. Name another judge to score them"),
    "unclosed_reasoning": (
        "judge_still_thinking",
        "was still thinking at its token limit. Lower its reasoning_effort, or name another judge",
    ),
    "": ("judge_unreadable", "did not write its grades as asked, twice. Name a stronger judge"),
}
NOTABLE_SHARE = 0.2

_known: WeakKeyDictionary[Scoring, dict[tuple[Ask, str, str], tuple[Verdict, str]]] = WeakKeyDictionary()


async def judge_each(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> list[Verdict]:
    known = _known.setdefault(scoring, {})
    if missing := [sample for sample in samples if (ask, sample.id, sample.response) not in known]:
        with console.progress(f"Judging {scoring.title}", len(missing)) as advance:

            async def judge(sample: Sample) -> None:
                model = scoring.model("judge", sample.id)
                verdict = await ask(model, sample)
                known[ask, sample.id, sample.response] = verdict, next(filter(model.flags.__contains__, CAUSES), "")
                advance()

            failures = await for_each(missing, judge)
        raise_failures(failures, "judge", f"{len(samples)} replies")
        for (_, reason), count in _causes(samples, scoring, ask).most_common():
            console.warn(f"{count:,} of {len(samples):,} replies ({scoring.title}) are unscored: the judge {reason}.")
    return [known[ask, sample.id, sample.response][0] for sample in samples]


def why_unscored(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> tuple[str, ...]:
    """Flags for a metric, if `judge_each` left many of these samples without a verdict."""
    causes = _causes(samples, scoring, ask)
    return tuple(flag for (flag, _), _ in causes.most_common() if causes.total() > NOTABLE_SHARE * len(samples))


def _causes(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> Counter[tuple[str, str]]:
    found = (_known[scoring][ask, sample.id, sample.response] for sample in samples)
    return Counter(CAUSES[cause] for verdict, cause in found if verdict is None)
