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
Ask = Callable[[Model, Sample, bool], Awaitable[Verdict]]
"""Its last argument is `score.probabilities`."""

# By a call's flag: the metric's flag, and what the judge did.
CAUSES = {
    "too_long": ("judge_too_long", "had no room for the prompt. Name a judge with a longer window"),
    "refusal": ("judge_refused", "refused to answer. Name another judge to score them"),
    "unclosed_reasoning": (
        "judge_still_thinking",
        "was still thinking at its token limit. Lower its reasoning_effort, or name another judge",
    ),
    "no_probabilities": ("judge_no_probabilities", "sent no probabilities. Score without score.probabilities"),
    "no_value": ("judge_no_value", "gave None, NaN or an infinity"),
}
UNREADABLE = ("judge_unreadable", "did not write its grades as asked. Name a stronger judge")
NOTABLE_SHARE = 0.2

_known: WeakKeyDictionary[Scoring, dict[tuple[Ask, str, str], tuple[Verdict, frozenset[str]]]] = WeakKeyDictionary()


async def judge_each(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> list[Verdict]:
    known = _known.setdefault(scoring, {})
    if missing := [sample for sample in samples if (ask, sample.id, sample.response) not in known]:
        with console.progress(f"Judging {scoring.title}", len(missing)) as advance:

            async def judge(sample: Sample) -> None:
                model = scoring.model("judge", sample.id)
                verdict = await ask(model, sample, scoring.options.probabilities)
                known[ask, sample.id, sample.response] = verdict, model.flags
                advance()

            failures = await for_each(missing, judge)
        raise_failures(failures, "judge", f"{len(samples)} replies")
        for (_, reason), count in _causes(_answers(samples, scoring, ask)).most_common():
            console.warn(f"{count:,} of {len(samples):,} replies ({scoring.title}) are unscored: the judge {reason}.")
    return [verdict for verdict, _ in _answers(samples, scoring, ask)]


def judge_flags(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> tuple[str, ...]:
    """Flags for a metric: why `judge_each` left many of these samples without a verdict, and whether it cut any."""
    answers = _answers(samples, scoring, ask)
    causes = _causes(answers)
    notable = [flag for (flag, _), _ in causes.most_common() if causes.total() > NOTABLE_SHARE * len(samples)]
    return (*notable, *(["judge_cut_history"] if any("cut_history" in flags for _, flags in answers) else []))


def _answers(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> list[tuple[Verdict, frozenset[str]]]:
    return [_known[scoring][ask, sample.id, sample.response] for sample in samples]


def _causes(answers: Sequence[tuple[Verdict, frozenset[str]]]) -> Counter[tuple[str, str]]:
    failures = (flags for verdict, flags in answers if verdict is None)
    return Counter(next((CAUSES[flag] for flag in CAUSES if flag in flags), UNREADABLE) for flags in failures)
