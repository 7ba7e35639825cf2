"""ArCHer's high level: twin Q and V heads on one text encoder, trained by temporal differences."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from harness.nn import Encoder
from harness.rl.optimiser import FrozenWeights, Optimiser, copy_weights, move_towards
from harness.rl.passes import per_row
from harness.rl.snapshots import Restorable
from harness.trainers.archer import ArcherOptions

Sequences = Sequence[Sequence[int]]
Transition = Mapping[str, Tensor]
"""`state`, `action` and `next_state` as the encoder's ids, and `reward`. `next_state` is empty after the last turn."""


class Twins:
    """Values are [2, rows]."""

    def __init__(self, encoder: Encoder, seed: int) -> None:
        self.encoder = encoder
        width = encoder.width
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            heads = nn.ModuleList(_head(inputs, width) for inputs in (2 * width, 2 * width, width, width))
        self._heads = heads.to(encoder.device)
        self.parameters = encoder.parameters() | dict(heads.named_parameters("heads"))

    def q(self, states: Tensor, actions: Sequences) -> Tensor:
        both = torch.cat([states, self.encoder.states(actions)], dim=1)
        return torch.stack([self._heads[twin](both)[:, 0] for twin in (0, 1)])

    def v(self, states: Tensor) -> Tensor:
        return torch.stack([self._heads[twin](states)[:, 0] for twin in (2, 3)])


class Critic:
    def __init__(self, new_encoder: Callable[[], Encoder], options: ArcherOptions, seed: int) -> None:
        self._options = options
        self.online, self.target = Twins(new_encoder(), seed), Twins(new_encoder(), seed)
        self.encoder = self.online.encoder
        copy_weights(self.online.parameters, self.target.parameters)
        self.optimiser = Optimiser(self.online.parameters, options.archer.critic_learning_rate)

    @property
    def parts(self) -> dict[str, Restorable]:
        return {"critic": self.optimiser, "target": FrozenWeights(self.target.parameters)}

    def learn(self, batch: Sequence[Transition], fresh: Sequences) -> dict[str, float]:
        """Q(s, a) moves to r + gamma * V_target(s'), and V(s) to Q_target(s, a~) for the `fresh` actions a~."""
        archer, target = self._options.archer, self.target
        states, actions, next_states = (
            [each[key].tolist() for each in batch] for key in ("state", "action", "next_state")
        )

        def measure(rows: list[int]) -> dict[str, Tensor]:
            own_states = [states[row] for row in rows]
            with torch.no_grad():
                v_goal = target.q(target.encoder.states(own_states), [fresh[row] for row in rows])
                q_goal = torch.cat([batch[row]["reward"] for row in rows]).to(v_goal).repeat(2, 1)
                going_on = [place for place, row in enumerate(rows) if next_states[row]]
                following = target.encoder.states([next_states[rows[place]] for place in going_on])
                q_goal[:, going_on] += archer.gamma * target.v(following)
            embedded = self.encoder.states(own_states)
            q, v = self.online.q(embedded, [actions[row] for row in rows]), self.online.v(embedded)
            q_loss, v_loss = (
                (values - goal).square().sum() / len(batch) for values, goal in ((q, q_goal), (v, v_goal))
            )
            return {
                "loss": q_loss + v_loss,
                "q_loss": q_loss,
                "value_loss": v_loss,
                "mean_q": q.sum() / (2 * len(batch)),
            }

        totals = self.optimiser.update(self.encoder, states, self._options, measure)
        move_towards(self.online.parameters, target.parameters, archer.tau)
        return {name: value for name, value in totals.items() if name not in ("loss", "gradient_norm")}

    def advantages(self, states: Sequences, actions: Sequences) -> Tensor:
        """min Q(s, a) − min V(s): one number for each whole utterance."""

        def advantage(rows: list[int]) -> Tensor:
            embedded = self.encoder.states([states[row] for row in rows])
            q, v = self.online.q(embedded, [actions[row] for row in rows]), self.online.v(embedded)
            return q.amin(0) - v.amin(0)

        return per_row(self.encoder, states, self._options, advantage)


def _head(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
