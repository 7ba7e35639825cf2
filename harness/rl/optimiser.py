"""Adam as the ToSCA authors' code configures it, with its state as plain tensors."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from harness.core.errors import TrainingError
from harness.nn import Team

BETAS = (0.9, 0.95)
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.1

Parameters = Mapping[str, Tensor]


def rate_share(update: int, total: int) -> float:
    """A linear warm-up, then a cosine from the peak rate down to a tenth of it. Updates count from 0."""
    warm_up = math.ceil(WARM_UP_SHARE * total)
    if update < warm_up:
        return (update + 1) / warm_up
    progress = min(1, (update + 1 - warm_up) / max(1, total - warm_up))
    return FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * (1 + math.cos(math.pi * progress)) / 2


class Optimiser:
    """Updates groups of named parameters, each at its own peak rate, which stays constant without `total_updates`.

    Gradients are summed over the processes, so each must divide its loss by the size of the whole batch.
    """

    def __init__(
        self, groups: Sequence[tuple[Parameters, float]], total_updates: int | None, weight_decay: float = 0
    ) -> None:
        self._weights = {name: weight for parameters, _ in groups for name, weight in parameters.items()}
        # Adam works on this process's part of each sharded weight, as on any other tensor.
        self._parameters = {name: _own_part(weight) for name, weight in self._weights.items()}
        self._rates = [rate for _, rate in groups]
        self._total = total_updates
        self._adam = torch.optim.Adam(
            [{"params": [self._parameters[name] for name in group]} for group, _ in groups],
            betas=BETAS,
            weight_decay=weight_decay,
            decoupled_weight_decay=bool(weight_decay),
        )
        self.updates = 0

    def step(self) -> float:
        """Apply and clear the accumulated gradients, and return their norm before clipping."""
        norm = self._pool_gradients()
        if not norm.isfinite():
            raise TrainingError("Training diverged: a gradient is not finite. Train anew with lower learning rates.")
        torch.nn.utils.clip_grads_with_norm_(self._parameters.values(), MAX_GRADIENT_NORM, norm)
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate if self._total is None else rate * rate_share(self.updates, self._total)
        self._adam.step()
        self._adam.zero_grad()
        self.updates += 1
        return float(norm)

    def _pool_gradients(self) -> Tensor:
        """Sum the gradients over the processes, and return their norm."""
        team = Team()
        whole, parts = [], []
        for name, weight in self._weights.items():
            if self._parameters[name] is weight:
                if weight.grad is None and team.size > 1:  # this process had no share of the batch
                    weight.grad = torch.zeros_like(weight)
                whole += [] if weight.grad is None else [weight.grad]
            elif weight.grad is not None:
                parts.append(_own_part(weight.grad).mul_(team.size))  # FSDP took their mean
                self._parameters[name].grad, weight.grad = parts[-1], None
        team.add_up(whole)
        norm = torch.nn.utils.get_total_norm(whole)
        if parts:
            squares = torch.nn.utils.get_total_norm(parts).square()
            team.add_up([squares])
            norm = (norm.to(squares).square() + squares).sqrt()
        return norm

    def state(self) -> dict[str, Tensor]:
        """The weights and Adam's moments."""
        state = {f"weights/{name}": weight.detach() for name, weight in self._parameters.items()}
        for index, moments in self._adam.state_dict()["state"].items():
            state |= {f"adam/{index}/{kind}": tensor for kind, tensor in moments.items()}
        return state | {"updates": torch.tensor(self.updates)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        copy_weights({name: state[f"weights/{name}"] for name in self._parameters}, self._parameters)
        adam = self._adam.state_dict()
        for key, tensor in state.items():
            if key.startswith("adam/"):
                _, index, kind = key.split("/")
                adam["state"].setdefault(int(index), {})[kind] = tensor.clone()
        self._adam.load_state_dict(adam)
        self.updates = int(state["updates"])


class FrozenWeights:
    """Weights that a snapshot must hold though no optimiser does, such as a target network's."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters

    def state(self) -> dict[str, Tensor]:
        return {name: _own_part(weight).detach() for name, weight in self._parameters.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        copy_weights(state, self._parameters)


@torch.no_grad()
def copy_weights(source: Parameters, target: Parameters) -> None:
    for name, weight in target.items():
        _own_part(weight).copy_(_own_part(source[name]))


@torch.no_grad()
def move_towards(source: Parameters, target: Parameters, tau: float) -> None:
    """A soft update of a target network."""
    for name, weight in target.items():
        weight.lerp_(source[name], tau)


def _own_part(tensor: Tensor) -> Tensor:
    """The tensor or, under FSDP, this process's shard of it, in the same memory."""
    return tensor.detach().to_local() if hasattr(tensor, "to_local") else tensor  # type: ignore[attr-defined]
