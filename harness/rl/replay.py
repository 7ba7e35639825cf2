"""Uniform experience replay."""

import random
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Transition:
    """States are the planner's prompts as token ids. `next_state` is empty when the episode has ended."""

    state: Sequence[int]
    action: int
    reward: float
    next_state: Sequence[int]


class Replay:
    def __init__(self, capacity: int) -> None:
        self.transitions: deque[Transition] = deque(maxlen=capacity)

    def sample(self, size: int, seed: int) -> list[Transition]:
        return random.Random(seed).sample(self.transitions, size)

    def state(self) -> dict[str, Tensor]:
        prompts = [prompt for each in self.transitions for prompt in (each.state, each.next_state)]
        return {
            "tokens": torch.tensor([token for prompt in prompts for token in prompt], dtype=torch.int32),
            "lengths": torch.tensor([len(prompt) for prompt in prompts], dtype=torch.int32),
            "actions": torch.tensor([each.action for each in self.transitions], dtype=torch.int32),
            "rewards": torch.tensor([each.reward for each in self.transitions], dtype=torch.float64),
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        lengths = state["lengths"].tolist()
        prompts = [prompt.tolist() for prompt in state["tokens"].split(lengths)] if lengths else []
        actions, rewards = state["actions"].tolist(), state["rewards"].tolist()
        self.transitions.clear()
        self.transitions.extend(map(Transition, prompts[::2], actions, rewards, prompts[1::2]))


class TensorReplay:
    """For transitions whose fields are flat tensors, of any length."""

    def __init__(self, capacity: int) -> None:
        self.transitions: deque[dict[str, Tensor]] = deque(maxlen=capacity)

    def sample(self, size: int, seed: int) -> list[dict[str, Tensor]]:
        """With replacement, so that a batch may be larger than what is held."""
        return random.Random(seed).choices(self.transitions, k=size)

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
