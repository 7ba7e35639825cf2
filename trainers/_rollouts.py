"""Play episodes against the simulated user, and have each reply rewarded."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, pstdev
from typing import Any

from pydantic import TypeAdapter
from torch import Tensor

from harness import Episode, Sampling, Training, TrainingError, Turn, derive_seed, gather, rate_satisfaction
from harness.trainers._options import RLOptions
from harness.trainers._policy import Action, Policy
from harness.trainers._snapshots import from_tensor, to_tensor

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
class Step:
    """One rewarded turn. `next_state` is empty if it ended its episode."""

    action: Action
    reward: float
    next_state: list[int]


@dataclass
class _Progress:
    episodes: list[Episode] = field(default_factory=list)
    opened: int = 0
    unreadable: int = 0
    rewards: list[float] = field(default_factory=list)


class Rollouts:
    """Several episodes at once. One that is unfinished when an iteration ends carries on in the next."""

    def __init__(self, training: Training, policy: Policy) -> None:
        self._training = training
        self._options: RLOptions = training.options
        self._policy = policy
        self._simulator = training.simulator(self._options.simulator)
        self._progress = _Progress()

    async def collect(self, epsilon: float) -> tuple[list[Step], dict[str, Any]]:
        """An iteration's turns and a summary of them. Turns without a readable verdict are left out."""
        options, progress = self._options, self._progress
        # No top-k or top-p: PPO's ratio assumes that tokens came from the full distribution.
        sampling = Sampling(options.reply_tokens, options.ppo.temperature)
        steps: list[Step] = []
        ended: list[int] = []
        remaining = options.turns_per_iteration
        while remaining:
            while len(progress.episodes) < options.parallel_episodes:
                progress.episodes.append(self._open())
            playing, progress.episodes = progress.episodes[:remaining], progress.episodes[remaining:]
            remaining -= len(playing)
            turns = [self._simulator.turn(episode) for episode in playing]
            actions = self._policy.act(turns, sampling, epsilon)
            outcomes = await gather(map(self._play, playing, turns, actions))
            for episode, action, (reward, following) in zip(playing, actions, outcomes, strict=True):
                if following:
                    progress.episodes.append(following)
                else:
                    ended.append(episode.replies + 1)
                if reward is not None:
                    next_state = self._policy.state(self._simulator.turn(following)) if following else []
                    steps.append(Step(action, reward, next_state))
        unreadable = options.turns_per_iteration - len(steps)
        progress.unreadable += unreadable
        progress.rewards += [step.reward for step in steps]
        self._stop_if_unreadable()
        summary = {"unscored": unreadable, "episode_length": fmean(ended) if ended else None}
        return steps, _summarise(steps, self._training.strategies) | summary

    async def validate(self, turns: Sequence[Turn]) -> dict[str, float | None]:
        """The mean reward on held-out turns, sampled as in evaluation and with the same seeds each time."""
        sampling = replace(self._training.sampling, max_tokens=self._options.reply_tokens)
        actions = self._policy.act(turns, sampling, epsilon=0)
        rewards = await gather(map(self._reward, turns, actions))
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

    async def _play(self, episode: Episode, turn: Turn, action: Action) -> tuple[float | None, Episode | None]:
        reward = await self._reward(turn, action)
        user = self._training.model("simulator", turn.id)
        return reward, await self._simulator.answer(user, episode, action.response)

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
                f"{unreadable} of the reward model's {verdicts} verdicts were unreadable. "
                "Name a model that follows the rubric with --reward, or use --reward local."
            )


def is_nearly_constant(rewards: Sequence[float]) -> bool:
    commonest = Counter(rewards).most_common(1)[0][1]
    return pstdev(rewards) < MIN_REWARD_DEVIATION or commonest > MAX_MODAL_SHARE * len(rewards)


def _summarise(steps: Sequence[Step], strategies: Sequence[str]) -> dict[str, Any]:
    if not steps:
        return {"reward": None, "reward_std": None}
    rewards = [step.reward for step in steps]
    return {
        "reward": fmean(rewards),
        "reward_std": pstdev(rewards),
        "reward_histogram": [sum(round(reward) == score for reward in rewards) for score in range(6)],
        "mean_q": fmean(step.action.value for step in steps),
        "strategies": dict(Counter(str(strategies[step.action.strategy]) for step in steps)),
        "reply_tokens": fmean(len(step.action.span.continuation) for step in steps),
        "cut_off_rate": fmean(step.action.cut_off for step in steps),
    }
