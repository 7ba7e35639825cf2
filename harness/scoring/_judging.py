"""Have the judge read every sample, once however many scorers use its verdicts."""

from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakKeyDictionary

from harness import console
from harness.engine.concurrency import for_each, raise_failures
from harness.engine.context import Model
from harness.records import Sample
from harness.scoring.statistic import Scoring

Verdict = dict[str, float] | None
Ask = Callable[[Model, Sample], Awaitable[Verdict]]

_known: WeakKeyDictionary[Scoring, dict[tuple[Ask, str, str], Verdict]] = WeakKeyDictionary()


async def judge_each(samples: Sequence[Sample], scoring: Scoring, ask: Ask) -> list[Verdict]:
    verdicts = _known.setdefault(scoring, {})
    if missing := [sample for sample in samples if (ask, sample.id, sample.response) not in verdicts]:
        with console.progress(f"Judging {scoring.title}", len(missing)) as advance:

            async def judge(sample: Sample) -> None:
                verdicts[ask, sample.id, sample.response] = await ask(scoring.model("judge", sample.id), sample)
                advance()

            failures = await for_each(missing, judge)
        raise_failures(failures, "judge", f"{len(samples)} replies")
    return [verdicts[ask, sample.id, sample.response] for sample in samples]
