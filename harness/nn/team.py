"""The processes that train together. Accelerate joins them, and torch.distributed carries the data."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor, distributed

from harness.core.launch import process_count

Item = TypeVar("Item")

# The others wait while the first evaluates, and a launcher stops them all if one dies.
PATIENCE = timedelta(days=7)


@cache
def _join() -> int:
    from accelerate import PartialState

    # With this on, transformers leaves the weights empty in every process but the first.
    os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
    state = PartialState(cpu=not torch.cuda.is_available(), timeout=PATIENCE)
    atexit.register(distributed.destroy_process_group)
    return int(state.process_index)


@contextmanager
def in_step() -> Iterator[None]:
    """Work that all the processes enter and leave together."""
    team = Team()
    try:
        team.wait()
        yield
        team.wait()
    except BaseException:
        # Under NCCL an orderly exit waits for the others, who wait for this one, so the launcher would never see it.
        atexit.unregister(distributed.destroy_process_group)
        raise


class Team:
    """Without a launcher, a team of one. Every process must call `gather`, `add_up` and `wait` in the same order."""

    def __init__(self) -> None:
        self.size = process_count()
        self.rank = _join() if self.size > 1 else 0
        self.is_main = self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's part. Neighbours stay together, since they tend to share tokens."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather(self, items: Sequence[Item]) -> list[Item]:
        """Every process's items, in the order that `share` dealt them."""
        parts = [items] * self.size
        if self.size > 1:
            distributed.all_gather_object(parts, items)
        return [item for part in parts for item in part]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes. A trainer on `harness.rl` has no need of it."""
        if self.size > 1:
            for tensor in tensors:
                distributed.all_reduce(total := tensor.contiguous())
                tensor.copy_(total)

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()
