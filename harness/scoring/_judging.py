"""Have the judge read every sample, once however many scorers use its verdicts."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakKeyDictionary

from harness import console
from harness.engine.concurrency import for_each, raise_failures
from harness.engine.context import Model
from harness.records import Sample
from harness.scoring.statistic import Scoring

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


async def judge_each(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> tuple[list[Verdict], tuple[str, ...]]:
    """The verdicts and, if many are missing, flags that say why."""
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
    found = [known[ask, sample.id, sample.response] for sample in samples]
    causes = Counter(CAUSES[cause] for verdict, cause in found if verdict is None)
    for (_, reason), count in causes.most_common() if missing else ():
        console.warn(f"{count:,} of {len(samples):,} replies of {scoring.title} are unscored: the judge {reason}.")
    is_notable = causes.total() > NOTABLE_SHARE * len(samples)
    return [verdict for verdict, _ in found], tuple(flag for (flag, _), _ in causes.most_common() if is_notable)
