"""Play episodes against the simulated user, and have each reply rewarded."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, pstdev
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from torch import Tensor

from harness.core.errors import TrainingError
from harness.core.hashing import derive_seed
from harness.core.records import Turn
from harness.engine.concurrency import gather
from harness.environments.environment import Episode
from harness.judges.satisfaction import rate_satisfaction
from harness.nn import Team
from harness.rl.curriculum import held_out
from harness.rl.options import RolloutOptions
from harness.rl.snapshots import from_tensor, to_tensor
from harness.runs.trainer import Training

MIN_VERDICTS = 50
MAX_UNREADABLE_SHARE = 0.2
MIN_REWARDS_TO_JUDGE = 16
MIN_REWARD_DEVIATION = 0.1
MAX_MODAL_SHARE = 0.9
FLAT_REWARD = (
    "The reward was nearly constant during training, so there was little to learn from. "
    "Check the reward model with `harness probe`, or name a stronger one with --reward."
)


@dataclass(frozen=True)
class Action:
    """What a policy did in a turn. An algorithm extends this with what it learns from."""

    response: str
    strategy: str | None
    tokens: int
    cut_off: bool


Taken = TypeVar("Taken", bound=Action)
Act = Callable[[Sequence[Turn]], Awaitable[Sequence[Taken]]]


@dataclass(frozen=True)
class Step(Generic[Taken]):
    """One rewarded turn. `following` is None if it ended its episode."""

    action: Taken
    reward: float
    following: Turn | None


@dataclass
class _Progress:
    episodes: list[Episode] = field(default_factory=list)
    opened: int = 0
    unreadable: int = 0
    rewards: list[float] = field(default_factory=list)


class Rollouts:
    """Several episodes at once. One that is unfinished when an iteration ends carries on in the next.

    Every process knows all the episodes, plays its own share of them, and learns how the others went.
    """

    def __init__(self, training: Training) -> None:
        self._training = training
        self._options: RolloutOptions = training.options
        self._simulator = training.simulator(self._options.simulator)
        self._progress = _Progress()
        self._team = Team()
        self.held_out = [example.turn for example in held_out(training, self._options)]

    async def collect(self, act: Act[Taken]) -> tuple[list[Step[Taken]], dict[str, Any]]:
        """An iteration's turns and a summary of them. Turns without a readable verdict are left out."""
        options, progress = self._options, self._progress
        steps: list[Step[Taken]] = []
        ended: list[int] = []
        remaining = options.turns_per_iteration
        while remaining:
            while len(progress.episodes) < options.parallel_episodes:
                progress.episodes.append(self._open())
            playing, progress.episodes = progress.episodes[:remaining], progress.episodes[remaining:]
            remaining -= len(playing)
            outcomes = self._team.gather(await self._play(self._team.share(playing), act))
            for episode, (action, reward, following) in zip(playing, outcomes, strict=True):
                if following:
                    progress.episodes.append(following)
                else:
                    ended.append(episode.replies + 1)
                if reward is not None:
                    steps.append(Step(action, reward, self._simulator.turn(following) if following else None))
        unreadable = options.turns_per_iteration - len(steps)
        progress.unreadable += unreadable
        progress.rewards += [step.reward for step in steps]
        self._stop_if_unreadable()
        if FLAT_REWARD in self.concerns():
            self._training.warn(FLAT_REWARD)
        return steps, _summarise(steps) | {"unscored": unreadable, "episode_length": fmean(ended) if ended else None}

    async def validate(self, act: Act[Taken]) -> dict[str, float | None]:
        """The mean reward on held-out turns."""
        turns = self._team.share(self.held_out)
        rewards = self._team.gather(await gather(map(self._reward, turns, await act(turns) if turns else ())))
        scored = [reward for reward in rewards if reward is not None]
        return {
            "validation_reward": fmean(scored) if scored else None,
            "validation_unscored": rewards.count(None),
        }

    def concerns(self) -> list[str]:
        """What a reader of the results should know about the rewards so far."""
        rewards, unreadable = self._progress.rewards, self._progress.unreadable
        concerns = [FLAT_REWARD] if len(rewards) >= MIN_REWARDS_TO_JUDGE and is_nearly_constant(rewards) else []
        if unreadable:
            concerns.append(f"{unreadable} turns were left out of training because their verdicts were unreadable.")
        return concerns

    def state(self) -> dict[str, Tensor]:
        return {"progress": to_tensor(TypeAdapter(_Progress).dump_python(self._progress))}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._progress = TypeAdapter(_Progress).validate_python(from_tensor(state["progress"]))

    def _open(self) -> Episode:
        """Go through the training dialogues in a new order each epoch."""
        order = list(self._simulator.dialogue_ids)
        epoch, place = divmod(self._progress.opened, len(order))
        random.Random(derive_seed(self._training.seed, "dialogues", epoch)).shuffle(order)
        self._progress.opened += 1
        return self._simulator.open(f"episode-{self._progress.opened}", order[place])

    async def _play(
        self, episodes: Sequence[Episode], act: Act[Taken]
    ) -> list[tuple[Taken, float | None, Episode | None]]:
        """All the episodes' judge and simulator calls are in flight together."""
        turns = [self._simulator.turn(episode) for episode in episodes]
        actions = await act(turns) if turns else ()
        users = (self._training.model("simulator", turn.id) for turn in turns)
        answers = map(self._simulator.answer, users, episodes, (action.response for action in actions))
        outcomes: list[Any] = await gather([*map(self._reward, turns, actions), *answers])
        return list(zip(actions, outcomes[: len(turns)], outcomes[len(turns) :], strict=True))

    async def _reward(self, turn: Turn, action: Action) -> float | None:
        verdict = await rate_satisfaction(self._training.model("reward", turn.id), turn, action.response)
        return sum(verdict.values()) if verdict else None

    def _stop_if_unreadable(self) -> None:
        unreadable = self._progress.unreadable
        verdicts = unreadable + len(self._progress.rewards)
        is_over = verdicts == self._options.iterations * self._options.turns_per_iteration
        too_many = verdicts >= MIN_VERDICTS and unreadable > MAX_UNREADABLE_SHARE * verdicts
        if too_many or (is_over and unreadable == verdicts):
            raise TrainingError(
                f"{unreadable} of the reward model's {verdicts} verdicts were unreadable, or were refusals. "
                "Name a model that follows the rubric with --reward, or use --reward local."
            )


def is_nearly_constant(rewards: Sequence[float]) -> bool:
    commonest = Counter(rewards).most_common(1)[0][1]
    return pstdev(rewards) < MIN_REWARD_DEVIATION or commonest > MAX_MODAL_SHARE * len(rewards)


def _summarise(steps: Sequence[Step[Any]]) -> dict[str, Any]:
    if not steps:
        return {"reward": None, "reward_std": None}
    rewards = [step.reward for step in steps]
    strategies = Counter(str(step.action.strategy) for step in steps if step.action.strategy)
    return {
        "reward": fmean(rewards),
        "reward_std": pstdev(rewards),
        "reward_histogram": [sum(round(reward) == score for reward in rewards) for score in range(6)],
        **({"strategies": dict(strategies)} if strategies else {}),
        "reply_tokens": fmean(step.action.tokens for step in steps),
        "cut_off_rate": fmean(step.action.cut_off for step in steps),
    }
