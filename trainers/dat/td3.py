"""Offline TD3 on actions of a fixed norm."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from harness import derive_seed
from harness.methods._steering import Steering, perceptron
from harness.rl.optimiser import FrozenWeights, Optimiser, move_towards
from harness.rl.snapshots import Restorable
from harness.trainers.dat import TD3Options

ACTOR_DELAY = 2

Transition = Mapping[str, Tensor]
"""Standardised `state` and `next_state`, `action`, `reward` and `done`."""


class TD3:
    def __init__(self, steering: Steering, options: TD3Options, seed: int) -> None:
        self._steering, self._options, self._seed = steering, options, seed
        inputs = len(steering.mean) + steering.up.in_features
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive_seed(seed, "critics"))
            self._critics = nn.ModuleList(perceptron(inputs, 1) for _ in range(2)).to(steering.mean.device)
        online = nn.ModuleDict({"actor": steering.actor, "critics": self._critics})
        self._target = copy.deepcopy(online)
        self._online_weights, self._target_weights = (
            dict(online.named_parameters()),
            dict(self._target.named_parameters()),
        )
        self._actor = Optimiser(dict(steering.actor.named_parameters()), options.actor_learning_rate)
        self._critic = Optimiser(dict(self._critics.named_parameters()), options.critic_learning_rate)

    @property
    def parts(self) -> dict[str, Restorable]:
        return {"actor": self._actor, "critic": self._critic, "target": FrozenWeights(self._target_weights)}

    @property
    def updates(self) -> int:
        return self._critic.updates

    def learn(self, batch: Sequence[Transition]) -> dict[str, float]:
        options, steering, device = self._options, self._steering, self._steering.mean.device
        state, action, reward, next_state, done = (
            torch.stack([each[key] for each in batch]).to(device)
            for key in ("state", "action", "reward", "next_state", "done")
        )
        with torch.no_grad():
            dice = torch.Generator().manual_seed(derive_seed(self._seed, "noise", self.updates))
            noise = (options.noise * torch.randn(action.shape, generator=dice)).clamp(
                -options.noise_clip, options.noise_clip
            )
            next_action = steering.rescale(steering.rescale(self._target["actor"](next_state)) + noise.to(device))
            goal = reward + options.gamma * (1 - done) * _q(self._target["critics"], next_state, next_action).amin(0)
        values = _q(self._critics, state, action)
        critic_loss = (values - goal).square().mean(1).sum()
        self._critic.minimise(critic_loss)
        record = {"critic_loss": critic_loss.item(), "mean_q": values.mean().item()}
        if self.updates % ACTOR_DELAY == 0:
            chosen = steering.act(state)
            cloning = (chosen - action).square().mean()
            actor_loss = options.cloning_weight * cloning - _q(self._critics, state, chosen)[0].mean()
            self._actor.minimise(actor_loss)
            move_towards(self._online_weights, self._target_weights, options.tau)
            record["actor_loss"] = actor_loss.item()
        return record


def _q(critics: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
    """[2, rows, 1]."""
    return torch.stack([critic(torch.cat([states, actions], dim=1)) for critic in critics.children()])
