"""The loop around a reinforcement-learning algorithm: it rolls out, validates, logs, saves and resumes."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import fmean
from typing import Any, Generic, Self, TypeVar

from harness.core.records import Turn
from harness.nn import Encoder, Network
from harness.rl.rollouts import Act, Rollouts, Step, Summary, Taken
from harness.rl.snapshots import Restorable
from harness.rl.steps import Steps
from harness.runs.trainer import Training

Played = TypeVar("Played")


class Learner:
    """A network in training, with all that it needs in order to resume."""

    network: Network | Encoder
    parts: Mapping[str, Restorable]
    """What a snapshot holds of it."""
    role: str | None = None
    """The role that it plays in rollouts and in evaluation. None if only training uses it, as it does a critic."""

    async def prepare(self) -> None:
        """Every process calls this before rollouts."""

    def record(self) -> dict[str, float]:
        """What to log of the rollouts just played."""
        return {}

    def concerns(self, best_reward: float) -> list[str]:
        """What a reader of the results should know, once training is over."""
        return []

    async def close(self) -> None:
        """Free what it holds outside this process."""


class Iterations(Generic[Taken]):
    """Use as `async with`, and iterate over the iterations still to do. In each, call a `collect` method, then `end`.

    `act(turns, explores)` is the policy. It explores in rollouts, and in validation acts as it will in evaluation.
    If it gives a coroutine for each action, a reply is judged and answered while the others are still being written.
    `parts` are whatever else resuming needs. Leaving saves the learners' best weights for their roles.
    """

    def __init__(
        self,
        training: Training,
        act: Callable[[Sequence[Turn], bool], Awaitable[Sequence[Taken | Awaitable[Taken]]]],
        *learners: Learner,
        parts: Mapping[str, Restorable] | None = None,
    ) -> None:
        self._training = training
        self._act = act
        self._learners = learners
        self._rollouts = Rollouts(training)
        named = [("rollouts", self._rollouts), *(parts or {}).items()]
        named += [pair for learner in learners for pair in learner.parts.items()]
        if len(dict(named)) < len(named):
            raise ValueError(f"Two parts of a snapshot have one name, among {[name for name, _ in named]}.")
        self._players = {learner.role: learner.network for learner in learners if learner.role}
        self._steps = Steps(training, training.options, training.options.iterations, dict(named), self._players)
        self._summary: Summary = {}
        self._turns = 0
        self.step = 0
        """The present iteration, counted from 1."""

    async def __aenter__(self) -> Self:
        self._steps.__enter__()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        async with AsyncExitStack() as stack:
            for learner in self._learners:
                stack.push_async_callback(learner.close)
            self._steps.__exit__(failure)
        if failure is None:
            notes = self._rollouts.concerns()
            for learner in self._learners if self._steps.done else ():
                notes += learner.concerns(self._rollouts.best_reward)
            notes += [self._steps.choice("iteration", self._rollouts.held_out), *self._rollouts.verdict(self.best)]
            for note in notes:
                self._training.note(note)

    def __iter__(self) -> Iterator[int]:
        for step in self._steps:
            self.step, self._summary, self._turns = step, {}, self._rollouts.turns
            yield step

    @property
    def best(self) -> int:
        """The iteration whose weights are kept."""
        return self._steps.best

    async def collect(self) -> list[Step[Taken]]:
        """This iteration's rewarded turns. Every process gets them all."""
        return await self._roll_out(self._rollouts.collect)

    async def collect_groups(self, size: int) -> list[list[Step[Taken]]]:
        """As many turns, in groups of `size` replies to one state."""
        return await self._roll_out(lambda act: self._rollouts.collect_groups(act, size))

    async def collect_episodes(self, size: int = 1) -> list[list[list[Step[Taken]]]]:
        """Groups of `size` whole episodes from one case. They keep to the budget over the run, so there may be none."""
        return await self._roll_out(lambda act: self._rollouts.collect_episodes(act, size))

    async def end(self, *records: Mapping[str, Any]) -> None:
        """Log the updates' records, averaging a name that several hold. Validate and save when that is due."""
        record = self._summary | means(records) | self._steps.speed(self._rollouts.turns - self._turns)
        if self._steps.validates(self.step):
            record |= await self._validate(self.step)
        self._steps.end(self.step, record)

    async def _validate(self, step: int) -> dict[str, Any]:
        async with self._acting():
            return await self._rollouts.validate(lambda turns: self._act(turns, False), step)

    async def _roll_out(self, collect: Callable[[Act[Taken]], Awaitable[tuple[Played, Summary]]]) -> Played:
        if self._steps.validates(0):  # not on entering, since a policy may refer to this object by its `as` name
            self._steps.begin(await self._validate(0))
        async with self._acting():
            played, self._summary = await collect(lambda turns: self._act(turns, True))
        for learner in self._learners:
            self._summary |= learner.record()
        return played

    @asynccontextmanager
    async def _acting(self) -> AsyncIterator[None]:
        """Within this, each process may sample and score on its own."""
        for learner in self._learners:
            await learner.prepare()
        async with AsyncExitStack() as stack:
            for network in self._players.values():
                stack.enter_context(network.gathered())
            yield


def means(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """One record, with the mean of each name that several hold."""
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for name, value in (pair for record in records for pair in record.items()):
        values[name].append(value)
    return {name: fmean(each) if len(each) > 1 else each[0] for name, each in values.items()}
