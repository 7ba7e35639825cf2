"""Play the run's environment within the budget of rewarded turns, and have each reply rewarded."""

import math
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, pstdev
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from torch import Tensor

from harness.core.errors import NEW_RUN, TrainingError
from harness.core.hashing import derive_seed
from harness.core.records import Turn
from harness.engine.concurrency import gather
from harness.environments.environment import Episode
from harness.environments.simulator import Exchange
from harness.judges.satisfaction import rate_satisfaction
from harness.nn import Team
from harness.rl.curriculum import held_out
from harness.rl.declared import held_out_cases, require_whole_groups
from harness.rl.options import RolloutOptions
from harness.rl.snapshots import from_tensor, to_tensor
from harness.runs.trainer import Training

MAX_SATISFACTION = 5
MIN_VERDICTS = 50
MAX_UNREADABLE_SHARE = 0.2
MIN_REWARDS_TO_JUDGE = 16
MIN_DEVIATION_SHARE = 0.02  # of the reward's range
MAX_MODAL_SHARE = 0.9
FLAT_REWARD = "The reward was nearly constant during training, so there was little to learn from. "
FLAT_MODEL = "Check it with `harness probe --task TASK --judge MODEL`, or name a stronger one with --reward."
FLAT_ENVIRONMENT = "The environment paid the same for every reply."


@dataclass(frozen=True)
class Action:
    """What a policy did in a turn. An algorithm extends this with what it learns from."""

    response: str
    strategy: str | None
    tokens: int
    cut_off: bool
    measures: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """Numbers whose means over an iteration are logged."""


Taken = TypeVar("Taken", bound=Action)
Act = Callable[[Sequence[Turn]], Awaitable[Sequence[Taken]]]
Summary = dict[str, Any]


@dataclass(frozen=True)
class Step(Generic[Taken]):
    """One rewarded turn. `following` is None if it ended its episode."""

    turn: Turn
    action: Taken
    reward: float
    following: Turn | None


@dataclass
class _Progress:
    episodes: list[Episode] = field(default_factory=list)
    opened: int = 0
    iterations: int = 0
    rewards: list[float] = field(default_factory=list)
    unreadable: int = 0
    left_out: int = 0

    @property
    def turns(self) -> int:
        return len(self.rewards) + self.unreadable


class Rollouts:
    """Each `collect` method plays one iteration, and gives its turns and a summary of them for the log.

    Every process knows all the episodes, plays its own share of them, and learns how the others went.
    """

    def __init__(self, training: Training) -> None:
        self._training = training
        self._options: RolloutOptions = training.options
        self._simulator = training.simulator(self._options.simulator)
        self._progress = _Progress()
        self._team = Team()
        self._rate = self._reward if "reward" in training.roles else None
        judge = training.model("reward", "") if self._rate else None
        self._bounds = judge.bounds if judge else (-math.inf, math.inf)
        self._is_satisfaction = judge is not None and not judge.can("reward")
        self._held_turns, self._held_cases = [], None
        if training.follows_corpus:
            self._held_turns = [example.turn for example in held_out(training, self._options)]
        elif cases := held_out_cases(self._options):
            self._held_cases = training.simulator(self._options.simulator, "validation", cases)

    async def collect(self, act: Act[Taken]) -> tuple[list[Step[Taken]], Summary]:
        """A reply in each state. An episode that is unfinished when an iteration ends carries on in the next."""
        groups, summary = await self.collect_groups(act, 1)
        return [step for group in groups for step in group], summary

    async def collect_groups(self, act: Act[Taken], size: int) -> tuple[list[list[Step[Taken]]], Summary]:
        """`size` replies in each state, of which the first carries the episode on. Unscored ones are left out."""
        options, progress = self._options, self._progress
        self._require_budget(size, episodes=False)
        groups: list[list[Step[Taken]]] = []
        played: list[Exchange[Taken]] = []
        remaining = options.turns_per_iteration // size
        while remaining:
            while len(progress.episodes) < options.parallel_episodes:
                progress.episodes.append(self._open())
            playing, progress.episodes = progress.episodes[:remaining], progress.episodes[remaining:]
            remaining -= len(playing)
            branches = _branches(playing, size)
            exchanges = self._team.gather(await self._simulator.advance(self._team.share(branches), act, self._rate))
            steps = list(map(self._step, branches, exchanges))
            groups += [[step for step in group if step] for group in _split(steps, size)]
            progress.episodes += [first.following for first in exchanges[::size] if first.following]
            played += exchanges
        progress.left_out += len(played) - sum(map(len, groups))
        return [group for group in groups if group], self._account(played)

    async def collect_episodes(self, act: Act[Taken], size: int = 1) -> tuple[list[list[list[Step[Taken]]]], Summary]:
        """Groups of `size` whole episodes from one case. An episode with an unscored turn is left out.

        What one iteration plays beyond its share of the turns, the next ones play less. So one may play nothing.
        """
        progress = self._progress
        self._require_budget(size, episodes=True)
        groups: list[list[list[Step[Taken]]]] = []
        played: list[Exchange[Taken]] = []
        while cases := self._affordable_groups(size, progress.turns + len(played)):
            branches = _branches([self._open() for _ in range(cases)], size)
            episodes = self._team.gather(await self._simulator.play(self._team.share(branches), act, self._rate))
            scored = list(map(self._whole, branches, episodes))
            groups += [[steps for steps in group if steps] for group in _split(scored, size)]
            played += [exchange for episode in episodes for exchange in episode]
        progress.left_out += len(played) - sum(len(steps) for group in groups for steps in group)
        return [group for group in groups if group], self._account(played)

    async def validate(self, act: Act[Taken]) -> dict[str, float | None]:
        """The mean reward on held-out turns or, where the environment has its own, the mean return of episodes."""
        if cases := self._held_cases:
            episodes = [cases.open(f"validation-{case}", case) for case in self._team.share(cases.dialogue_ids)]
            rewards = list(map(_return, await cases.play(episodes, act, self._rate)))
        else:
            turns = self._team.share(self._held_turns)
            rewards = await gather(map(self._reward, turns, await act(turns) if turns else ()))
        rewards = self._team.gather(rewards)
        scored = [reward for reward in rewards if reward is not None]
        return {"validation_reward": fmean(scored) if scored else None, "validation_unscored": rewards.count(None)}

    @property
    def turns(self) -> int:
        """How much of the budget is spent."""
        return self._progress.turns

    @property
    def held_out(self) -> str:
        """What `validate` plays, in words."""
        if self._held_cases:
            return f"{len(self._held_cases.dialogue_ids)} validation episodes"
        return f"{len(self._held_turns)} validation turns"

    @property
    def best_reward(self) -> float:
        """The top of the reward's range or, if it has none, the most that a turn has earned."""
        return self._bounds[1] if math.isfinite(self._bounds[1]) else max(self._progress.rewards, default=0)

    def concerns(self) -> list[str]:
        """What a reader of the results should know about the rewards so far."""
        concerns = [self._flat_warning] if self._is_flat() else []
        if left_out := self._progress.left_out:
            concerns.append(f"{left_out} turns were left out of training because a reward could not be read.")
        return concerns

    def state(self) -> dict[str, Tensor]:
        return {"progress": to_tensor(TypeAdapter(_Progress).dump_python(self._progress))}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._progress = TypeAdapter(_Progress).validate_python(from_tensor(state["progress"]))

    def _require_budget(self, size: int, episodes: bool) -> None:
        require_whole_groups(self._options, size, episodes)
        if self._progress.iterations >= self._options.iterations:  # results state the budget, so it must hold
            raise TrainingError("The trainer has spent its budget of rewarded turns. Collect only once an iteration.")

    def _open(self) -> Episode:
        """Go through the training dialogues in a new order each epoch."""
        order = list(self._simulator.dialogue_ids)
        epoch, place = divmod(self._progress.opened, len(order))
        random.Random(derive_seed(self._training.seed, "dialogues", epoch)).shuffle(order)
        self._progress.opened += 1
        return self._simulator.open(f"episode-{self._progress.opened}", order[place])

    def _affordable_groups(self, size: int, spent: int) -> int:
        """Enough to use up this iteration's turns, but none that could outlast the whole run's."""
        options = self._options
        longest = size * options.simulator.max_turns
        due = (self._progress.iterations + 1) * options.turns_per_iteration - spent
        return max(0, min(math.ceil(due / longest), (options.turns - spent) // longest, options.parallel_episodes))

    def _step(self, episode: Episode, exchange: Exchange[Taken]) -> Step[Taken] | None:
        if exchange.reward is None:
            return None
        turn, following = self._simulator.turn, exchange.following
        return Step(turn(episode), exchange.action, exchange.reward, turn(following) if following else None)

    def _whole(self, start: Episode, exchanges: Sequence[Exchange[Taken]]) -> list[Step[Taken]]:
        before = [start, *(exchange.episode for exchange in exchanges)]
        steps = [step for step in map(self._step, before, exchanges) if step]
        return steps if len(steps) == len(exchanges) else []

    async def _reward(self, turn: Turn, action: Action) -> float | None:
        judge = self._training.model("reward", turn.id)
        verdict = await rate_satisfaction(judge, turn, action.response, action.strategy)
        return sum(verdict.values()) if verdict else None

    def _account(self, played: Sequence[Exchange[Taken]]) -> Summary:
        """Count an iteration's turns, check on the rewards so far, and summarise."""
        actions = [exchange.action for exchange in played if exchange.reward is not None]
        rewards = [exchange.reward for exchange in played if exchange.reward is not None]
        ended = [exchange for exchange in played if exchange.ending]
        self._progress.iterations += 1
        self._progress.rewards += rewards
        self._progress.unreadable += len(played) - len(rewards)
        self._stop_if_unreadable()
        if self._is_flat():
            self._training.warn(self._flat_warning)
        summary = _summarise(actions, rewards) | {"unscored": len(played) - len(rewards)}
        summary["episode_length"] = fmean(exchange.episode.replies for exchange in ended) if ended else None
        if rewards and self._is_satisfaction:
            summary["reward_histogram"] = [list(map(round, rewards)).count(n) for n in range(MAX_SATISFACTION + 1)]
        if not self._training.follows_corpus:
            summary["endings"] = dict(Counter(exchange.ending for exchange in ended))
        return summary

    @property
    def _flat_warning(self) -> str:
        return FLAT_REWARD + (FLAT_MODEL if self._rate else FLAT_ENVIRONMENT)

    def _is_flat(self) -> bool:
        rewards, (lowest, highest) = self._progress.rewards, self._bounds
        if len(rewards) < MIN_REWARDS_TO_JUDGE:
            return False
        if math.isfinite(highest - lowest) and pstdev(rewards) < MIN_DEVIATION_SHARE * (highest - lowest):
            return True
        modal_share = Counter(rewards).most_common(1)[0][1] / len(rewards)
        # Other rewards may well be rare, as one for success is.
        return modal_share > MAX_MODAL_SHARE if self._is_satisfaction else modal_share == 1

    def _stop_if_unreadable(self) -> None:
        unreadable, turns = self._progress.unreadable, self._progress.turns
        is_over = self._progress.iterations == self._options.iterations
        too_many = turns >= MIN_VERDICTS and unreadable > MAX_UNREADABLE_SHARE * turns
        if not (too_many or (is_over and unreadable == turns)):
            return
        if not self._rate:
            raise TrainingError(
                f"The environment gave no reward for {unreadable} of {turns} turns. Check the models in its roles, "
                "and that each step either has the user answer or names an ending."
            )
        if not self._is_satisfaction:
            raise TrainingError(
                f"The reward gave no score for {unreadable} of {turns} turns. "
                f"Mend it, or name another with --reward. {NEW_RUN}"
            )
        raise TrainingError(
            f"{unreadable} of the reward model's {turns} verdicts were unreadable, or were refusals. "
            f"Name a model that follows the rubric with --reward, or use --reward local. {NEW_RUN}"
        )


Item = TypeVar("Item")


def _split(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def _branches(episodes: Sequence[Episode], size: int) -> list[Episode]:
    """Each episode, then its copies. Seeds derive from the id, so every copy goes its own way."""
    return [replace(each, id=f"{each.id}/{n}") if n else each for each in episodes for n in range(size)]


def _return(episode: Sequence[Exchange[Any]]) -> float | None:
    """The sum of its rewards, which is what training raises. None if any is missing."""
    rewards = [exchange.reward for exchange in episode if exchange.reward is not None]
    return sum(rewards) if len(rewards) == len(episode) else None


def _summarise(actions: Sequence[Action], rewards: Sequence[float]) -> Summary:
    if not actions:
        return {"reward": None, "reward_std": None}
    strategies = Counter(str(action.strategy) for action in actions if action.strategy)
    measured = dict.fromkeys(name for action in actions for name in action.measures)
    return {
        "reward": fmean(rewards),
        "reward_std": pstdev(rewards),
        **({"strategies": dict(strategies)} if strategies else {}),
        "reply_tokens": fmean(action.tokens for action in actions),
        "cut_off_rate": fmean(action.cut_off for action in actions),
        **{name: fmean(each.measures[name] for each in actions if name in each.measures) for name in measured},
    }
