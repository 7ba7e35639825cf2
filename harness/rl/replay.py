"""Uniform experience replay."""

import random
from collections import deque
from collections.abc import Mapping

import torch
from torch import Tensor


class Replay:
    """For transitions whose fields are flat tensors, of any length."""

    def __init__(self, capacity: int) -> None:
        self.transitions: deque[dict[str, Tensor]] = deque(maxlen=capacity)

    def sample(self, size: int, seed: int, *, distinct: bool = False) -> list[dict[str, Tensor]]:
        """Unless they are to be `distinct`, a batch may be larger than what is held."""
        dice = random.Random(seed)
        return dice.sample(self.transitions, size) if distinct else dice.choices(self.transitions, k=size)

    def state(self) -> dict[str, Tensor]:
        state = {}
        for name in self.transitions[0] if self.transitions else ():
            state[f"values/{name}"] = torch.cat([each[name] for each in self.transitions])
            state[f"lengths/{name}"] = torch.tensor([len(each[name]) for each in self.transitions])
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        names = [key.removeprefix("values/") for key in state if key.startswith("values/")]
        columns = [state[f"values/{name}"].split(state[f"lengths/{name}"].tolist()) for name in names]
        self.transitions.clear()
        self.transitions.extend(dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
