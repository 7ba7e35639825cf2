"""The high level: a language model whose logits are Q values, trained by DQN. It has no value head."""

from collections.abc import Sequence
from statistics import fmean

import torch

from harness import Training, Turn, derive_seed
from harness.methods.tosca import planner_prompt
from harness.nn import Network, Span, Team
from harness.rl.losses import td_targets
from harness.rl.optimiser import FrozenWeights, Optimiser, copy_weights
from harness.rl.options import PlannerOptions
from harness.rl.passes import fork
from harness.rl.replay import Replay, Transition
from harness.rl.snapshots import Restorable

MAX_SATISFACTION = 5


def epsilon(step: int, options: PlannerOptions) -> float:
    """The chance of exploring: it falls linearly over the first half of training. Steps count from 1."""
    progress = min(1, (step - 1) / (options.iterations / 2))
    return options.dqn.epsilon_start + progress * (options.dqn.epsilon_end - options.dqn.epsilon_start)


class Planner:
    def __init__(self, base: Network, choices: Sequence[str], options: PlannerOptions, seed: int) -> None:
        self._options = options
        self._seed = seed
        self.network = fork(base, options, derive_seed(seed, "planner"))
        self.target = fork(base, options, derive_seed(seed, "planner"))
        self.choices = [base.tokens(choice) for choice in choices]
        self.replay = Replay(options.dqn.replay_size)
        self.optimiser = Optimiser(
            self.network.parameters(), options.dqn.learning_rate, options.iterations * options.dqn.updates
        )

    def state(self, training: Training, turn: Turn | None) -> list[int]:
        """The prompt for a turn, as evaluation builds it. After the last turn there is none."""
        if turn is None:
            return []
        seen = training.present(training.present(turn, "responder"), "planner")
        return self.network.encode(planner_prompt(seen, training.method_options), max(map(len, self.choices)))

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

    def concerns(self, best_reward: float = MAX_SATISFACTION) -> list[str]:
        if not self.optimiser.updates:
            return ["The planner was never updated: the replay never held train.dqn.batch_size turns."]
        states = [transition.state for transition in self.replay.transitions][-self._options.turns_per_iteration :]
        mean_q, patience = fmean(map(max, self.values_together(self.network, states))), 1 - self._options.dqn.gamma
        if mean_q * patience <= best_reward:
            return []
        ceiling = best_reward / patience
        return [
            f"Mean Q ended at {mean_q:.1f}, above the {ceiling:.1f} that any policy can earn: it has not converged."
        ]

    def values_together(self, network: Network, states: Sequence[Sequence[int]]) -> list[list[float]]:
        """Q values for states that every process knows, of which each computes a share."""
        with network.gathered():
            return Team().gather(network.score(Team().share(states), self.choices))

    def _update(self, batch: Sequence[Transition]) -> float:
        device = self.network.device
        done = torch.tensor([not each.next_state for each in batch], device=device)
        next_values = torch.zeros(len(batch), len(self.choices), device=device)
        if next_states := [each.next_state for each in batch if each.next_state]:
            next_values[~done] = torch.tensor(self.values_together(self.target, next_states), device=device)
        rewards = torch.tensor([each.reward for each in batch], device=device)
        targets = td_targets(rewards, next_values, done, self._options.dqn.gamma)

        def measure(rows: list[int]) -> dict[str, torch.Tensor]:
            spans = [Span(batch[row].state, self.choices[batch[row].action]) for row in rows]
            return {"loss": ((self.network.mean_logits(spans) - targets[rows]) ** 2).sum() / len(batch)}

        return self.optimiser.update(self.network, [each.state for each in batch], self._options, measure)["loss"]

    @property
    def parts(self) -> dict[str, Restorable]:
        return {
            "planner": self.optimiser,
            "target": FrozenWeights(self.target.parameters()),
            "replay": self.replay,
        }
