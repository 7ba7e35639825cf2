"""Adam as the ToSCA authors' code configures it, with its state as plain tensors."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from harness import TrainingError

BETAS = (0.9, 0.95)
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.1

Parameters = Mapping[str, torch.nn.Parameter]


def rate_share(update: int, total: int) -> float:
    """A linear warm-up, then a cosine from the peak rate down to a tenth of it. Updates count from 0."""
    warm_up = math.ceil(WARM_UP_SHARE * total)
    if update < warm_up:
        return (update + 1) / warm_up
    progress = min(1, (update + 1 - warm_up) / max(1, total - warm_up))
    return FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * (1 + math.cos(math.pi * progress)) / 2


class Optimiser:
    """Updates groups of named parameters, each at its own peak rate."""

    def __init__(self, groups: Sequence[tuple[Parameters, float]], total_updates: int) -> None:
        self._parameters = {name: weight for parameters, _ in groups for name, weight in parameters.items()}
        self._rates = [rate for _, rate in groups]
        self._total = total_updates
        self._adam = torch.optim.Adam([{"params": list(group.values())} for group, _ in groups], betas=BETAS)
        self.updates = 0

    def step(self) -> float:
        """Apply and clear the accumulated gradients, and return their norm before clipping."""
        norm = float(torch.nn.utils.clip_grad_norm_(self._parameters.values(), MAX_GRADIENT_NORM))
        if not math.isfinite(norm):
            raise TrainingError("Training diverged: a gradient is not finite. Lower the learning rates.")
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_share(self.updates, self._total)
        self._adam.step()
        self._adam.zero_grad()
        self.updates += 1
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
        return {name: weight.detach() for name, weight in self._parameters.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        copy_weights(state, self._parameters)


def copy_weights(source: Mapping[str, Tensor], target: Parameters) -> None:
    with torch.no_grad():
        for name, weight in target.items():
            weight.copy_(source[name])
