"""The scorer plugin: a function from samples to a metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from harness.core.options import Options
from harness.core.plugins import Better, Plugin, Role, require_name, summary
from harness.core.records import Sample
from harness.core.registry import Registry, origin_of
from harness.metrics.statistic import Scoring

ScorerFunction = TypeVar("ScorerFunction", bound=Callable[[Sequence[Sample], Scoring], Any])


@dataclass(frozen=True)
class ScorerSpec(Plugin):
    score: Callable[[Sequence[Sample], Scoring], Any]
    better: Better
    roles: Mapping[str, Role]
    calls: int | None = None
    code: str | None = None
    """The hash of code that a built-in scorer loads from elsewhere."""


SCORERS: Registry[ScorerSpec] = Registry("scorer", "harness.metrics")


def scorer(
    name: str, *, better: Better, roles: Mapping[str, Role] | None = None, calls: int | None = None
) -> Callable[[ScorerFunction], ScorerFunction]:
    """Register a function or coroutine that gives a number per sample, or a `Statistic`.

    It may give several of these in a mapping, and each is then reported as `name/key`.

    If it asks a model again after an unreadable answer, `calls` tells `--dry-run` the usual number per sample.
    """
    require_name(name, "scorer")

    def register(score: ScorerFunction) -> ScorerFunction:
        spec = ScorerSpec(name, summary(score), Options, score, better, roles or {}, calls, origin=origin_of(score))
        SCORERS.add(spec, score.__module__)
        return score

    return register
