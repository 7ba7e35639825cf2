"""How much a model computes at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from accelerate.utils.memory import should_reduce_batch_size

from harness.core import console
from harness.core.errors import NEW_RUN, HarnessError
from harness.nn.prefix_tree import Tokens, shared_batches

Value = TypeVar("Value")


@dataclass
class BatchLimits:
    tokens: int
    rows: int
    shares_prefixes: bool
    may_merge: bool = True
    """Whether sampling may hold a merged copy of an adapter's matrices."""

    def batches(self, sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        if self.shares_prefixes:
            return shared_batches(sequences, max_tokens, self.rows)
        batches: list[list[int]] = []
        for index in sorted(range(len(sequences)), key=lambda index: -len(sequences[index])):
            rows = len(batches[-1]) + 1 if batches else 0
            if not batches or rows > self.rows or rows * len(sequences[batches[-1][0]]) > max_tokens:
                batches.append([])
            batches[-1].append(index)
        return batches

    def compute(
        self, sequences: Sequence[Tokens], max_tokens: int, work: Callable[[list[int]], Value]
    ) -> Iterator[tuple[list[int], Value]]:
        """Each batch's indices with what `work` makes of them. A batch that runs out of memory is split."""
        batches = self.batches(sequences, max_tokens)
        while batches:
            rows = batches.pop(0)
            if len(rows) > self.rows:
                batches.insert(0, rows[self.rows :])
                rows = rows[: self.rows]
            try:
                value = work(rows)
            except RuntimeError as error:
                self.shrink(error, len(rows))
                batches.insert(0, rows)
                continue
            yield rows, value

    def shrink(self, error: RuntimeError, rows: int) -> None:
        """Halve the batches if `rows` requests ran out of memory. Any other error is raised again."""
        if not should_reduce_batch_size(error):
            raise error
        if rows == 1:
            raise HarnessError(
                "The model ran out of memory on a single request. Finished work is saved, and can go on with more "
                f"memory. Otherwise lower decoding.max_prompt_tokens or use a smaller model. {NEW_RUN}"
            ) from error
        self.rows = max(1, min(self.rows, rows) // 2)
        console.warn(f"Out of memory with {rows} requests at once. Going on with at most {self.rows}.")
