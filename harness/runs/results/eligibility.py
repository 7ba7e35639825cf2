"""Which scores may take a rank. Every table, figure and test asks here.

It is decided from the counts in `metrics.json`, so it also holds for a run that is shared without its samples.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from harness.core.records import Sample
from harness.engine.context import FALLBACK
from harness.metrics.intervals import is_bound_of_a_share
from harness.metrics.statistic import is_share
from harness.runs.results.caveats import FLAG_NOTES
from harness.runs.results.schema import Metric, Result
from harness.runs.results.summary import MANY

FORMAT_FAILURES = "format_failures"
UNRANKED = (FORMAT_FAILURES, "many_unscored", "judge_is_reward")
NO_FAILURES = (FALLBACK, "cut_off", "truncated_prompt", "unwrapped", "format_1_prompt", "most_spans", "most_words")
ALSO_INVALID_STRATEGY = "no_strategy_tag"
OF_REPLIES = ("tok:", "judge:", "evaluate:", "bertscore:")

Score = TypeVar("Score", bound=Metric)


def takes_a_rank(flags: Iterable[str]) -> bool:
    """Otherwise the score is only shown: it has no rank, bold or dagger, and displaces no other."""
    return set(flags).isdisjoint(UNRANKED)


def reasons_for_no_rank(metrics: Iterable[Metric]) -> list[str]:
    flags = {flag for metric in metrics for flag in metric.flags}
    return [FLAG_NOTES[flag] for flag in UNRANKED if flag in flags]


def reviewed(result: Result) -> Result:
    """A run's scores with the flags and intervals that they are reported with. No value changes."""
    metrics = with_failures(_narrowed(result.metrics), without_remarks(result.flags, result.remarks), result.examples)
    reasons = reasons_for_no_rank(metrics.values())
    notes = [note for note in result.notes if not any(note in reason for reason in reasons)]
    floors = {name: _narrowed(scores) for name, scores in result.floors.items()}
    return result.model_copy(update={"metrics": metrics, "floors": floors, "notes": [*notes, *reasons]})


def remarks_among(samples: Iterable[Sample]) -> list[str]:
    """The flags that are known to be no fallbacks, since a turn has them without one."""
    return sorted({flag for sample in samples if FALLBACK not in sample.flags for flag in sample.flags})


def without_remarks(flagged: Mapping[str, int], remarks: Collection[str]) -> Counter[str]:
    return Counter({flag: count for flag, count in flagged.items() if flag not in remarks})


def with_failures(metrics: Mapping[str, Score], flagged: Mapping[str, int], turns: int) -> dict[str, Score]:
    """Flag the scores that rest on format failures. `flagged` says how many turns carry each flag."""
    # Bias leaves out the turns without a strategy, so it reveals those that no flag counts.
    lacks_strategies = any(
        _is_of_strategies(each.signature) and "many_unscored" in each.flags for each in metrics.values()
    )
    found = dict(metrics)
    for name, metric in metrics.items():
        rests = rests_on_failures(metric.signature, flagged, turns) or (
            lacks_strategies and _is_of_strategies(metric.signature)
        )
        if rests and metric.value is not None and FORMAT_FAILURES not in metric.flags:
            found[name] = metric.model_copy(update={"flags": [*metric.flags, FORMAT_FAILURES]})
    return found


def rests_on_failures(signature: str, flagged: Mapping[str, int], turns: int) -> bool:
    """A turn that lacks only its strategy leaves the reply's scores sound, and the other way round.

    The counts do not say which flags share a turn, so any further flag is taken for a failure of both.
    """
    is_of_replies = signature.startswith(OF_REPLIES) and "part:alignment" not in signature
    harmless = "invalid_strategy" if is_of_replies else "empty_response" if _is_of_strategies(signature) else ""
    fallbacks = flagged.get(FALLBACK, 0)
    own = {flag: count for flag, count in flagged.items() if not flag.startswith("simulator_")}
    others = sum(count for flag, count in own.items() if flag not in (*NO_FAILURES, ALSO_INVALID_STRATEGY, harmless))
    return max(min(fallbacks, others), fallbacks - flagged.get(harmless, 0)) > MANY * turns


def _is_of_strategies(signature: str) -> bool:
    return signature.startswith("labels:")


def _narrowed(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """Stored files may give a score at an end of its range the bound that only a share deserves."""
    found = dict(metrics)
    for name, metric in metrics.items():
        lowest, highest = metric.bounds
        is_at_an_end = metric.value in (lowest, highest) and not is_share(metric.signature)
        if is_at_an_end and metric.margin and is_bound_of_a_share(metric.margin / (highest - lowest)):
            found[name] = metric.model_copy(update={"low": metric.value, "high": metric.value})
    return found
