"""A language model whose logits are the Q values of strategies, with its target network and its replay."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, cast

import torch
from torch import Tensor

from harness.core.errors import NEW_RUN, TrainingError
from harness.core.hashing import derive_seed
from harness.core.records import Label, Message, Turn
from harness.engine.q_scale import FILE, QScale
from harness.nn import Network, Span, Team
from harness.rl import centring
from harness.rl.curriculum import some_turns
from harness.rl.iterations import Learner
from harness.rl.optimiser import FrozenWeights, Optimiser, copy_weights
from harness.rl.options import PlannerOptions
from harness.rl.passes import fork, per_row
from harness.rl.replay import Replay
from harness.rl.snapshots import from_tensor, to_tensor
from harness.runs.trainer import Training

CENTRING_TURNS = 32
MOST_TRIES = 4


@dataclass(frozen=True)
class Choice:
    strategy: Label
    best_value: float
    """The highest Q value, whichever strategy was taken."""


@dataclass(frozen=True)
class Replayed:
    """A batch of transitions. States are the planner's prompts as token ids, and the tensors are [transitions]."""

    states: Sequence[Sequence[int]]
    actions: Sequence[int]
    next_states: Sequence[Sequence[int]]
    """Empty where the episode has ended."""
    rewards: Tensor
    done: Tensor


def transition(state: Sequence[int], action: int, reward: float, next_state: Sequence[int]) -> dict[str, Tensor]:
    ids = {"state": state, "action": [action], "next_state": next_state}
    return {name: torch.tensor(ids[name], dtype=torch.int32) for name in ids} | {
        "reward": torch.tensor([float(reward)])
    }


def centring_turns(training: Training) -> list[Turn]:
    """With only the user's side, so that no gold reply has a part in training."""
    turns = some_turns(training, CENTRING_TURNS)
    return [replace(turn, history=tuple(said for said in turn.history if said.speaker == "user")) for turn in turns]


class Planner(Learner):
    """Q(s, k) is the mean logit of the tokens of `choices[k]` after `prompt(turn, method_options)`, on a `QScale`."""

    role = "planner"
    network: Network

    def __init__(
        self, training: Training, prompt: Callable[[Turn, Any], Sequence[Message]], choices: Sequence[str]
    ) -> None:
        self._training = training
        self._options: PlannerOptions = training.options
        self._prompt = prompt
        base, dqn, seed = training.network(self.role), self._options.dqn, derive_seed(training.seed, "planner")
        self.network = fork(base, self._options, seed)
        self.target = fork(base, self._options, seed)
        self.choices = [base.tokens(choice) for choice in choices]
        self.replay = Replay(dqn.replay_size)
        self.optimiser = Optimiser(self.network.parameters(), dqn.learning_rate, self._options.iterations * dqn.updates)
        self._scales = _Scales(self.network, self.target)
        if start := training.begun_with.get(self.role):
            scale = QScale.load(start)  # a start without one keeps its raw logits
            needs_centring = scale is not None and len(scale.offsets) != len(choices)
        else:
            scale, needs_centring = None, dqn.centred
        if needs_centring:
            logits = self.values([self.state(turn) for turn in centring_turns(training)])
            scale = QScale(offsets=[fmean(each) for each in zip(*logits, strict=True)])
        self._scales.keep(scale)
        self.parts = {
            "scales": self._scales,
            "planner": self.optimiser,
            "target": FrozenWeights(self.target.parameters()),
            "replay": self.replay,
        }

    def state(self, turn: Turn | None) -> list[int]:
        """The prompt for a turn, as evaluation builds it. After the last turn there is none."""
        if turn is None:
            return []
        seen = self._training.present(self._training.present(turn, "responder"), self.role)
        return self.network.encode(self._prompt(seen, self._training.method_options), max(map(len, self.choices)))

    def choose(self, turns: Sequence[Turn], epsilon: float) -> list[Choice]:
        """Within a policy: each turn's best strategy or, with chance `epsilon`, a random one."""
        choices = []
        for turn, q in zip(turns, self._score(self.network, list(map(self.state, turns))), strict=True):
            dice = random.Random(derive_seed(self._training.seed, "explore", turn.id))
            index = dice.randrange(len(q)) if dice.random() < epsilon else q.index(max(q))
            choices.append(Choice(turn.strategies[index], max(q)))
        return choices

    def values(self, states: Sequence[Sequence[int]]) -> list[list[float]]:
        """Outside a policy: Q(s, k) for states that every process knows."""
        return self._values(self.network, states)

    def remember(self, turn: Turn, strategy: str | None, reward: float, following: Turn | None) -> None:
        action = self._training.strategies.index(strategy)
        if self._scales.of(self.network) and self._training.follows_corpus and self._options.dqn.gamma < 1:
            # An open conversation merely stops. Counting that as the loss of all later rewards would drown the gaps.
            following = following or turn
        self.replay.transitions.append(transition(self.state(turn), action, reward, self.state(following)))

    def batches(self) -> Iterator[Replayed]:
        """One for each of an iteration's updates, once the replay holds a batch."""
        dqn, device = self._options.dqn, self.network.device
        for _ in range(dqn.updates if len(self.replay.transitions) >= dqn.batch_size else 0):
            seed = derive_seed(self._training.seed, "replay", self.optimiser.updates)
            batch = self.replay.sample(dqn.batch_size, seed, distinct=True)
            states, next_states = ([each[name].tolist() for each in batch] for name in ("state", "next_state"))
            rewards = torch.cat([each["reward"] for each in batch]).to(device)
            done = torch.tensor([not state for state in next_states], device=device)
            if (scale := self._scales.of(self.network)) and not self.optimiser.updates:
                error = self._mean_return() - fmean(map(fmean, self.values(states)))
                self._scales.keep(scale.model_copy(update={"level": scale.level + error}))
            yield Replayed(states, [int(each["action"]) for each in batch], next_states, rewards, done)

    def next_values(self, batch: Replayed) -> Tensor:
        """Q_target(s', k), and 0 where there is no next state: [transitions, strategies]."""
        values = torch.zeros(len(batch.states), len(self.choices), device=self.network.device)
        if next_states := [state for state in batch.next_states if state]:
            values[~batch.done] = torch.tensor(self._values(self.target, next_states), device=values.device)
        return values

    def update(self, batch: Replayed, targets: Tensor) -> dict[str, float]:
        """One step on the mean of (Q(s, a) − target)². Every `target_every` steps, the target network catches up."""
        scale = self._scales.of(self.network)
        loss = self._centred_step(batch, targets, scale) if scale else self._plain_step(batch, targets)
        if self.optimiser.updates % self._options.dqn.target_every == 0:
            copy_weights(self.network.parameters(), self.target.parameters())
            self._scales.keep(self._scales.of(self.network), self.target)
        return {"dqn_loss": loss}

    def concerns(self, best_reward: float) -> list[str]:
        if not self.optimiser.updates:
            return ["The planner was never updated: the replay never held train.dqn.batch_size turns."]
        replayed, patience = list(self.replay.transitions), 1 - self._options.dqn.gamma
        states = [each["state"].tolist() for each in replayed[-self._options.turns_per_iteration :]]
        mean_q, limit = fmean(map(max, self.values(states))), "any policy can earn: it has not converged"
        if math.isinf(best_reward):  # a policy might earn more than any has yet, but Q can have seen no sign of that
            best_reward = max(float(each["reward"]) for each in replayed)
            limit = "the best reward in its replay would give if paid in every turn: it has not converged"
        if not patience or mean_q <= (ceiling := max(best_reward, best_reward / patience)):
            return []
        return [f"Mean Q ended at {mean_q:.3g}, above the {ceiling:.3g} that {limit}."]

    def _values(self, network: Network, states: Sequence[Sequence[int]]) -> list[list[float]]:
        with network.gathered():
            return Team().gather(self._score(network, Team().share(states)))

    def _score(self, network: Network, states: Sequence[Sequence[int]]) -> list[list[float]]:
        logits, scale = network.score(states, self.choices), self._scales.of(network)
        return list(map(scale.values, logits)) if scale else logits

    def _plain_step(self, batch: Replayed, targets: Tensor) -> float:
        def loss(rows: list[int]) -> Tensor:
            taken = self.network.mean_logits([Span(batch.states[at], self.choices[batch.actions[at]]) for at in rows])
            return ((taken - targets[rows]) ** 2).sum() / len(batch.states)

        return self.optimiser.update(self.network, batch.states, self._options, loss)["loss"]

    def _centred_step(self, batch: Replayed, targets: Tensor, scale: QScale) -> float:
        def logits(rows: list[int]) -> Tensor:
            spans = [Span(batch.states[row], choice) for row in rows for choice in self.choices]
            return self.network.mean_logits(spans).view(len(rows), -1)

        options = self._options
        if not self.network.shares_prefixes:  # each choice is then a row of its own
            tokens = math.ceil(options.least_pass_tokens / len(self.choices))
            options = options.model_copy(update={"microbatch_tokens": tokens})
        passes = self.network, batch.states, options
        before = per_row(*passes, logits)  # each row's gradient depends on the whole batch
        gradients = centring.logit_gradients(scale, before, batch.actions, targets)
        self.optimiser.update(*passes, lambda rows: (logits(rows) * gradients[rows]).sum())

        errors = centring.errors(scale, before, batch.actions, targets)
        for tries_left in reversed(range(MOST_TRIES)):
            change = per_row(*passes, logits) - before
            if not change.isfinite().all():
                raise TrainingError(f"Training diverged: Q is not finite. Lower train.dqn.learning_rate. {NEW_RUN}")
            if not tries_left or (share := centring.allowed_share(change, errors)) == 1:
                break
            self.optimiser.shorten_step(share)
        tried = Counter(int(each["action"]) for each in self.replay.transitions)
        self._scales.keep(centring.refitted(scale, errors, batch.actions, change.mean(dim=0), tried), self.network)
        return float(errors.square().mean())

    def _mean_return(self) -> float:
        """The return if every turn paid the mean so far, and episodes ended as often as they have."""
        played = self.replay.transitions
        lost = 1 - self._options.dqn.gamma * fmean(bool(len(each["next_state"])) for each in played)
        return fmean(float(each["reward"]) for each in played) / (lost or 1 / self._options.simulator.max_turns)


class _Scales:
    """The scales of the planner and of its target. Each is saved with its network's weights, and in every snapshot."""

    def __init__(self, *networks: Network) -> None:
        self._networks = networks

    def of(self, network: Network) -> QScale | None:
        return cast(QScale | None, network.beside.get(FILE))

    def keep(self, scale: QScale | None, only: Network | None = None) -> None:
        for network in [only] if only else self._networks:
            network.beside = {FILE: scale} if scale else {}

    def state(self) -> dict[str, Tensor]:
        return {"values": to_tensor([scale and scale.model_dump() for scale in map(self.of, self._networks)])}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for network, stored in zip(self._networks, from_tensor(state["values"]), strict=True):
            self.keep(stored and QScale(**stored), network)
