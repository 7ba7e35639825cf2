"""Play the run's environment within the budget of rewarded turns, and have each reply rewarded."""

import math
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from torch import Tensor

from harness.core.errors import TrainingError
from harness.core.hashing import derive_seed
from harness.core.records import INVALID, Turn
from harness.engine.concurrency import gather
from harness.environments.environment import Episode
from harness.environments.simulator import Exchange, when_ready
from harness.metrics.strategy_reader import adheres
from harness.nn import Team
from harness.rl.curriculum import held_out
from harness.rl.declared import held_out_cases, require_whole_groups
from harness.rl.journal import Journal
from harness.rl.options import RolloutOptions
from harness.rl.rewards import Rewards
from harness.rl.snapshots import from_tensor, to_tensor
from harness.rl.validation import Validation
from harness.runs.trainer import Training


@dataclass(frozen=True)
class Action:
    """What a policy did in a turn. An algorithm extends this with what it learns from."""

    response: str
    strategy: str | None
    tokens: int
    cut_off: bool
    measures: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """Numbers whose means over an iteration are logged."""
    faults: Sequence[str] = field(default=(), kw_only=True)
    """Those of the `Answer` that the reply was read from, such as `echo`. They are counted in the log."""

    @property
    def flags(self) -> list[str]:
        """What would make this turn a fallback in evaluation."""
        lacking = {"empty_response": not self.response.strip(), "invalid_strategy": self.strategy == INVALID}
        return [*self.faults, *(name for name, happened in lacking.items() if happened)]


Item = TypeVar("Item")
Taken = TypeVar("Taken", bound=Action)
Act = Callable[[Sequence[Turn]], Awaitable[Sequence[Taken | Awaitable[Taken]]]]
Summary = dict[str, Any]
NOTABLE_FALLBACKS = 0.05  # of the turns played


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
    cut_after: dict[str, int] = field(default_factory=dict)
    """The replies after which each of the first episodes gives up its place."""
    opened: int = 0
    iterations: int = 0
    left_out: int = 0
    fallbacks: int = 0
    validations: dict[int, Validation] = field(default_factory=dict)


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
        self._rewards = Rewards(training)
        self._journal = Journal(training.checkpoint.parent)
        self._rate = self._reward if self._rewards.are_rated else None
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
        played: list[tuple[Episode, Exchange[Taken]]] = []
        remaining = options.turns_per_iteration // size
        width = min(options.parallel_episodes, remaining)
        if not progress.opened:
            progress.episodes = [self._open() for _ in range(width)]
            progress.cut_after = _stagger(progress.episodes, options.simulator.max_turns, remaining // width)
        while remaining:
            while len(progress.episodes) < width:
                progress.episodes.append(self._open())
            playing, progress.episodes = progress.episodes[:remaining], progress.episodes[remaining:]
            remaining -= len(playing)
            branches = _branches(playing, size)
            exchanges = self._team.gather(await self._simulator.advance(self._team.share(branches), act, self._rate))
            steps = list(map(self._step, branches, exchanges))
            groups += [[step for step in group if step] for group in _split(steps, size)]
            going_on = (first.following for first in exchanges[::size] if first.following)
            progress.episodes += [each for each in going_on if each.replies != progress.cut_after.get(each.id)]
            played += zip(branches, exchanges, strict=True)
        progress.left_out += len(played) - sum(map(len, groups))
        return [group for group in groups if group], self._account(played)

    async def collect_episodes(self, act: Act[Taken], size: int = 1) -> tuple[list[list[list[Step[Taken]]]], Summary]:
        """Groups of `size` whole episodes from one case. An episode with an unscored turn is left out.

        What one iteration plays beyond its share of the turns, the next ones play less. So one may play nothing.
        """
        progress = self._progress
        self._require_budget(size, episodes=True)
        groups: list[list[list[Step[Taken]]]] = []
        played: list[tuple[Episode, Exchange[Taken]]] = []
        while cases := self._affordable_groups(size, self.turns + len(played)):
            branches = _branches([self._open() for _ in range(cases)], size)
            episodes = self._team.gather(await self._simulator.play(self._team.share(branches), act, self._rate))
            turns = list(map(_with_states, branches, episodes))
            scored = list(map(self._whole, turns))
            groups += [[steps for steps in group if steps] for group in _split(scored, size)]
            played += [turn for episode in turns for turn in episode]
        progress.left_out += len(played) - sum(len(steps) for group in groups for steps in group)
        return [group for group in groups if group], self._account(played)

    async def validate(self, act: Act[Taken], step: int | None = None) -> dict[str, Any]:
        """The mean reward on held-out turns or, where the environment has its own, the mean return of episodes.

        Given its `step`, it is compared with that of step 0, for warnings now and for `verdict` at the end.
        """
        if cases := self._held_cases:
            dialogues = list(cases.dialogue_ids)
            episodes = [cases.open(f"validation-{case}", case) for case in self._team.share(dialogues)]
            played = await cases.play(episodes, act, self._rate)
            actions = [exchange.action for episode in played for exchange in episode]
            rewards = list(map(_return, played))
        else:
            dialogues, turns = [turn.dialogue for turn in self._held_turns], self._team.share(self._held_turns)
            actions = await gather(map(when_ready, await act(turns) if turns else ()))
            rewards = await gather(map(self._reward, turns, actions))
        self._rewards.parts.clear()
        said = self._team.gather([(action.response, action.strategy) for action in actions])
        found = Validation.of(dialogues, self._team.gather(rewards), said, self._training._reader)
        if step is not None:
            self._progress.validations[step] = found
            for concern in found.concerns(start) if step and (start := self._progress.validations.get(0)) else ():
                self._training.warn(f"At step {step}: {concern}")
        return found.record()

    def verdict(self, best: int) -> list[str]:
        """Whether the weights of that step beat those of step 0, and what is suspicious about them."""
        validations = self._progress.validations
        if not (best and {0, best} <= validations.keys()):
            return []
        start, kept = validations[0], validations[best]
        return [kept.verdict(start, self.held_out, candidates=len(validations) - 1), *kept.concerns(start)]

    @property
    def turns(self) -> int:
        """How much of the budget is spent."""
        return self._rewards.turns

    @property
    def held_out(self) -> str:
        """What `validate` plays, in words."""
        if self._held_cases:
            return f"{len(self._held_cases.dialogue_ids)} validation episodes"
        return f"{len(self._held_turns)} validation turns"

    @property
    def best_reward(self) -> float:
        """The top of the reward's range or, if it has none, infinity."""
        return self._rewards.highest

    def concerns(self) -> list[str]:
        """What a reader of the results should know about the rewards so far."""
        concerns = self._rewards.concerns()
        if left_out := self._progress.left_out:
            concerns.append(f"{left_out} turns were left out of training because a reward could not be read.")
        if (fallbacks := self._progress.fallbacks) > NOTABLE_FALLBACKS * self.turns:
            concerns.append(
                f"{fallbacks:,} of the {self.turns:,} replies in training were empty, unreadable, or about the "
                "instructions. Each was rewarded as it was read, and train/log.jsonl counts each kind."
            )
        return concerns

    def state(self) -> dict[str, Tensor]:
        return {"progress": to_tensor(TypeAdapter(_Progress).dump_python(self._progress))} | self._rewards.state()

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._progress = TypeAdapter(_Progress).validate_python(from_tensor(state["progress"]))
        self._rewards.restore(state)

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

    def _whole(self, episode: Sequence[tuple[Episode, Exchange[Taken]]]) -> list[Step[Taken]]:
        steps = [step for turn in episode if (step := self._step(*turn))]
        return steps if len(steps) == len(episode) else []

    async def _reward(self, turn: Turn, action: Action) -> float | None:
        return await self._rewards.rate(turn, action.response, action.strategy)

    def _account(self, turns: Sequence[tuple[Episode, Exchange[Taken]]]) -> Summary:
        """Count an iteration, write its turns down, and summarise it."""
        self._progress.iterations += 1
        played = [exchange for _, exchange in turns]
        claimed = [exchange.action.strategy for exchange in played]
        reader = self._training._reader if any(claimed) else None
        read = reader.read([each.action.response for each in played]) if reader else [None] * len(played)
        self._write_down(turns, read)
        is_last = self._progress.iterations == self._options.iterations
        summary = self._rewards.add([exchange.reward for exchange in played], is_last)
        rewarded = [exchange.action for exchange in played if exchange.reward is not None]
        self._progress.fallbacks += sum(bool(action.flags) for action in rewarded)
        summary |= _summarise(rewarded)
        if reader:
            summary["adherence"] = fmean(adheres(claimed, read))
        ended = [exchange for exchange in played if exchange.ending]
        summary["episode_length"] = fmean(exchange.episode.replies for exchange in ended) if ended else None
        if not self._training.follows_corpus:
            summary["endings"] = dict(Counter(exchange.ending for exchange in ended))
        return summary

    def _write_down(self, turns: Sequence[tuple[Episode, Exchange[Taken]]], read: Sequence[str | None]) -> None:
        parts, lines = dict(self._team.gather(list(self._rewards.parts.items()))), []
        self._rewards.parts.clear()
        for (episode, exchange), label in zip(turns, read, strict=True):
            turn, action = self._simulator.turn(episode), exchange.action
            said = {"strategy": action.strategy, "response": action.response, "read_as": label}
            paid = {"reward": exchange.reward, "reward_parts": parts.get(turn.id), "details": exchange.details}
            flags = [*action.flags, *["cut_off"] * action.cut_off]
            lines.append((turn, said | paid | {"flags": flags, "ending": exchange.ending}))
        self._journal.add(self._progress.iterations, lines)


def _split(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def _stagger(episodes: Sequence[Episode], cap: int, rounds: int) -> dict[str, int]:
    """Lengths for the first episodes that put their successors out of step, so that a batch holds every depth.

    A cut is no ending: the last turn keeps its `following`. An iteration of many `rounds` spans the depths by itself.
    """
    places = enumerate(episodes if 2 * rounds < cap else ())
    return {episode.id: cap - place * cap // len(episodes) for place, episode in places}


def _branches(episodes: Sequence[Episode], size: int) -> list[Episode]:
    """Each episode, then its copies. Seeds derive from the id, so every copy goes its own way."""
    return [replace(each, id=f"{each.id}/{n}") if n else each for each in episodes for n in range(size)]


def _with_states(start: Episode, exchanges: Sequence[Exchange[Taken]]) -> list[tuple[Episode, Exchange[Taken]]]:
    """Each exchange after the state that it was played in."""
    return list(zip([start, *(exchange.episode for exchange in exchanges)], exchanges, strict=False))


def _return(episode: Sequence[Exchange[Any]]) -> float | None:
    """The sum of its rewards, which is what training raises. None if any is missing."""
    rewards = [exchange.reward for exchange in episode if exchange.reward is not None]
    return sum(rewards) if len(rewards) == len(episode) else None


def _summarise(actions: Sequence[Action]) -> Summary:
    if not actions:
        return {}
    strategies = Counter(str(action.strategy) for action in actions if action.strategy)
    flags = Counter(flag for action in actions for flag in action.flags)
    measured = dict.fromkeys(name for action in actions for name in action.measures)
    return {
        **({"strategies": dict(strategies)} if strategies else {}),
        "reply_tokens": fmean(action.tokens for action in actions),
        "cut_off_rate": fmean(action.cut_off for action in actions),
        "fallback_rate": fmean(bool(action.flags) for action in actions),
        **({"fallbacks": dict(flags)} if flags else {}),
        **{name: fmean(each.measures[name] for each in actions if name in each.measures) for name in measured},
    }
