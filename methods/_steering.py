"""DAT's networks between a language model's state and its prefix."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

FILE = "steering.safetensors"
SLOTS = 2
HIDDEN = 256


def perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, outputs)
    )


class Steering(nn.Module):
    """prefix = up(clone(s) + u), where the action u has a fixed norm and s is the standardised state."""

    mean: Tensor
    deviation: Tensor
    norm: Tensor

    def __init__(self, width: int, action_size: int, norm: float) -> None:
        super().__init__()
        self.clone = perceptron(width, action_size)
        self.up = nn.Linear(action_size, SLOTS * width, bias=False)
        self.actor = perceptron(width, action_size)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.register_buffer("norm", torch.tensor(norm))

    def standardise(self, states: Tensor) -> Tensor:
        return (states - self.mean) / self.deviation

    def rescale(self, actions: Tensor) -> Tensor:
        return self.norm * nn.functional.normalize(actions, dim=-1)

    def act(self, standardised: Tensor) -> Tensor:
        return self.rescale(self.actor(standardised))

    def prefixes(self, standardised: Tensor, actions: Tensor | float) -> Tensor:
        """[states, slots, width]."""
        return self.up(self.clone(standardised) + actions).unflatten(-1, (SLOTS, -1))  # type: ignore[no-any-return]

    @torch.no_grad()
    def choose(self, state: Sequence[float]) -> list[list[float]]:
        standardised = self.standardise(torch.tensor(state))
        return self.prefixes(standardised, self.act(standardised)).tolist()

    def save(self, path: Path) -> None:
        save_file(self.state_dict(), path)

    @classmethod
    def load(cls, checkpoint: Path) -> "Steering":
        tensors = load_file(checkpoint / FILE)
        steering = cls(len(tensors["mean"]), tensors["up.weight"].shape[1], float(tensors["norm"]))
        steering.load_state_dict(tensors)
        return steering
