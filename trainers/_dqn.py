"""The high level: a language model whose logits are Q values, trained by DQN. It has no value head."""

from collections.abc import Sequence
from statistics import fmean

import torch

from harness import derive_seed
from harness.nn import Network, Span
from harness.trainers._losses import td_targets
from harness.trainers._optimiser import FrozenWeights, Optimiser, copy_weights
from harness.trainers._options import RLOptions
from harness.trainers._replay import Replay, Transition
from harness.trainers._snapshots import Restorable


def epsilon(step: int, options: RLOptions) -> float:
    """The chance of exploring: it falls linearly over the first half of training. Steps count from 1."""
    progress = min(1, (step - 1) / (options.iterations / 2))
    return options.dqn.epsilon_start + progress * (options.dqn.epsilon_end - options.dqn.epsilon_start)


class Planner:
    def __init__(self, base: Network, choices: Sequence[str], options: RLOptions, seed: int) -> None:
        self._options = options
        self._seed = seed
        self.network = base.fork(options.rank, derive_seed(seed, "planner"), options.lora_layers)
        self.target = base.fork(options.rank, derive_seed(seed, "planner"), options.lora_layers)
        self.choices = [base.tokens(choice) for choice in choices]
        self.replay = Replay(options.dqn.replay_size)
        self.optimiser = Optimiser(
            [(self.network.parameters(), options.dqn.learning_rate)], options.iterations * options.dqn.updates
        )

    def values(self, states: Sequence[Sequence[int]]) -> list[list[float]]:
        """Q(s, k) for every state and strategy."""
        return self.network.score(states, self.choices)

    def learn(self, transitions: Sequence[Transition]) -> dict[str, float]:
        """Remember the transitions and, once the replay holds a batch, update from it."""
        dqn = self._options.dqn
        self.replay.transitions.extend(transitions)
        if len(self.replay.transitions) < dqn.batch_size:
            return {}
        losses = []
        for _ in range(dqn.updates):
            seed = derive_seed(self._seed, "replay", self.optimiser.updates)
            losses.append(self._update(self.replay.sample(dqn.batch_size, seed)))
            if self.optimiser.updates % dqn.target_every == 0:
                copy_weights(self.network.parameters(), self.target.parameters())
        return {"dqn_loss": fmean(losses)}

    def _update(self, batch: Sequence[Transition]) -> float:
        device = self.network.device
        done = torch.tensor([not each.next_state for each in batch], device=device)
        next_values = torch.zeros(len(batch), len(self.choices), device=device)
        if next_states := [each.next_state for each in batch if each.next_state]:
            next_values[~done] = torch.tensor(self.target.score(next_states, self.choices), device=device)
        rewards = torch.tensor([each.reward for each in batch], device=device)
        targets = td_targets(rewards, next_values, done, self._options.dqn.gamma)

        total = 0.0
        for rows in self.network.batches([each.state for each in batch], self._options.microbatch_tokens):
            spans = [Span(batch[row].state, self.choices[batch[row].action]) for row in rows]
            loss = ((self.network.mean_logits(spans) - targets[rows]) ** 2).sum() / len(batch)
            loss.backward()
            total += loss.item()
        self.optimiser.step()
        return total

    @property
    def parts(self) -> dict[str, Restorable]:
        return {
            "planner": self.optimiser,
            "target": FrozenWeights(self.target.parameters()),
            "replay": self.replay,
        }
