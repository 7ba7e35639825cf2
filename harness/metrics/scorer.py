"""The scorer plugin: a function from samples to a metric."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from itertools import groupby
from typing import Any, Literal, TypeVar

import numpy as np

from harness.core.errors import HarnessError, unknown
from harness.core.options import Options
from harness.core.plugins import Better, Plugin, Role, require_name
from harness.core.records import SILENCE, Conversation, Sample
from harness.core.registry import Registry
from harness.core.settings import ScoreOptions
from harness.engine.backend import Backend
from harness.metrics.statistic import PER_CONVERSATION, Scoring, Statistic, are_simulated, as_statistic

ScorerFunction = TypeVar("ScorerFunction", bound=Callable[[Sequence[Any], Scoring], Any])


@dataclass(frozen=True)
class ScorerSpec(Plugin):
    score: Callable[[Sequence[Sample], Scoring], Any]
    better: Better
    roles: Mapping[str, Role]
    calls: int | None = None
    code: str | None = None
    """The hash of code that a built-in scorer loads from elsewhere."""
    reads_corpus: bool = False
    """Whether it needs the task's training split, and so cannot be computed again from a run's folder."""
    check: Callable[[Mapping[str, Backend], ScoreOptions], None] | None = None
    """Raises before any work, if something that it needs is missing."""

    @property
    def is_free(self) -> bool:
        """Whether it can always be computed again from a run's folder. The others' scores are kept there."""
        return not (self.roles or self.origin or self.code or self.reads_corpus or self.check)


SCORERS: Registry[ScorerSpec] = Registry("scorer", "harness.metrics")


def scorer(
    name: str,
    *,
    better: Better,
    roles: Mapping[str, Role] | None = None,
    calls: int | None = None,
    per: Literal["turn", "conversation"] = "turn",
) -> Callable[[ScorerFunction], ScorerFunction]:
    """Register a function or coroutine that gives a number per sample, or a `Statistic`.

    It may give several of these in a mapping, and each is then reported as `name/key`, or as `name` if its key is "".

    With `per="conversation"` it is handed a `Conversation` for each that was simulated, and gives a number for each.

    If it asks a model again after an unreadable answer, `calls` tells `--dry-run` the usual number per sample.
    """
    require_name(name, "scorer")
    if per not in ("turn", "conversation"):
        raise unknown("value for per", str(per), ("turn", "conversation"))

    def register(score: ScorerFunction) -> ScorerFunction:
        of_samples = _on_samples(score, name) if per == "conversation" else score
        SCORERS.add(ScorerSpec(name, Options, of_samples, better, roles or {}, calls), score)
        return score

    return register


def conversations_of(samples: Sequence[Sample]) -> list[Conversation]:
    """None unless the samples were simulated."""
    groups = groupby(samples if are_simulated(samples) else (), lambda sample: sample.dialogue)
    return [Conversation(id, tuple(replies)) for id, replies in groups]


def _on_samples(score: Callable[[Sequence[Conversation], Scoring], Any], name: str) -> Callable[..., Any]:
    """Intervals, tests and files have a row per sample, so a conversation's row is kept as that of its last reply."""

    @wraps(score)
    async def on_samples(samples: Sequence[Sample], scoring: Scoring) -> Statistic | dict[str, Statistic]:
        conversations = conversations_of(samples)
        found = score(conversations, scoring)
        found = await found if inspect.isawaitable(found) else found

        def spread(values: Any) -> Statistic:
            statistic = as_statistic(values, name)
            if (count := len(statistic.counts)) != len(conversations):
                raise HarnessError(f"The scorer '{name}' gave {count} values for {len(conversations)} conversations.")
            return _on_last_replies(_without_silent(statistic, conversations), conversations, len(samples))

        return {key: spread(each) for key, each in found.items()} if isinstance(found, Mapping) else spread(found)

    return on_samples


def _without_silent(statistic: Statistic, conversations: Sequence[Conversation]) -> Statistic:
    """A user who wrote nothing failed, and did not choose to leave. That conversation is unscored."""
    lost = statistic.counted & np.array([each.ending == SILENCE for each in conversations], bool)
    return replace(
        statistic.where(~lost),
        unscored=statistic.unscored + int(lost.sum()),
        failed=None if statistic.failed is None else statistic.failed | lost,
    )


def _on_last_replies(statistic: Statistic, conversations: Sequence[Conversation], samples: int) -> Statistic:
    last = np.cumsum([len(each.samples) for each in conversations], dtype=int) - 1
    counts, failed = np.full((samples, statistic.counts.shape[1]), np.nan), np.zeros(samples, bool)
    counts[last], failed[last] = statistic.counts, False if statistic.failed is None else statistic.failed
    details = dict(zip(last, statistic.details, strict=False))
    return replace(
        statistic,
        counts=counts,
        failed=None if statistic.failed is None else failed,
        details=[details.get(at) for at in range(samples)] if details else (),
        signature=statistic.signature + PER_CONVERSATION,
    )
