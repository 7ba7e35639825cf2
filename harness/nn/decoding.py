"""Generate continuations in batches, over a prefix tree or, for other models, over padded rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import count
from typing import Any

import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from harness.core import console
from harness.nn.choosing import advance
from harness.nn.continuation import Continuation, Finished, Prompts
from harness.nn.decode_batch import SPARE_STEPS, DecodeBatch
from harness.nn.hardware import return_freed_memory
from harness.nn.kv_cache import packed_places
from harness.nn.limits import BatchLimits
from harness.nn.prefix_cache import PrefixCache
from harness.nn.prefix_tree import PrefixTree
from harness.nn.weights import Weights

JOINING_PER_ROW = 3  # a smaller batch would share too few tokens


def decode(
    weights: Weights,
    adapter: str | None,
    limits: BatchLimits,
    take: Callable[[], Prompts],
    earlier: PrefixCache | None = None,
    together: bool = False,
) -> Iterator[Finished]:
    """Yield after every step the rows that it finished, numbered in the order that `take` gave them.

    The next batch joins once few rows are left, so that one long answer does not hold up the rest. Rows that are
    decoded `together` join as soon as there is a seat, which takes more memory and fewer steps.
    """
    numbers = count()
    waiting: list[Continuation] = []
    rows: list[Continuation] = []
    batch, widest = DecodeBatch(weights, earlier), 0
    using: Callable[[], AbstractContextManager[None]] | None = None
    while True:
        waiting += (Continuation(next(numbers), prompt, setting, weights.chat) for prompt, setting in take())
        if not (rows or waiting):
            return
        joining: list[Continuation] = []
        few_are_left = JOINING_PER_ROW * len(rows) <= min(len(waiting), widest)
        if waiting and len(rows) < limits.rows and (few_are_left or (together and not _have_begun(rows))):
            joining = _oldest_batch(waiting, limits)[: limits.rows - len(rows)]
            widest = max(widest, len(joining))
            if not together and len(fitting := _fitting(weights, rows, joining, limits)) < len(joining):
                joining, widest = fitting, len(rows) + len(fitting)
            rows, waiting = rows + joining, [row for row in waiting if row not in joining]
            return_freed_memory()
        try:
            if using is None:
                using = weights.merging(adapter) if adapter and limits.may_merge else partial(weights.using, adapter)
            with torch.no_grad(), using():
                if not weights.shares_prefixes:
                    _finish_padded(weights, rows)
                elif joining:
                    batch.join(joining)
                    return_freed_memory()  # the packed keys seldom fit the holes that reading the prompts leaves
                else:
                    batch.advance()
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
            # What is held only for speed goes first.
            if adapter and limits.may_merge:
                limits.may_merge, using = False, None
                console.warn("Out of memory in sampling. Going on more slowly, with the adapter unmerged.")
            elif not (earlier and earlier.release()):
                limits.shrink(error, len(rows))
            rows, waiting = [], [row.anew() for row in rows] + waiting
        yield [(row.index, row.result) for row in rows if row.result]
        if not (rows := [row for row in rows if not row.result]):
            batch = DecodeBatch(weights, earlier)


def _have_begun(rows: Sequence[Continuation]) -> bool:
    """Whether they are past their prompts. Joining them then would copy all their keys."""
    return any(len(row.tokens) > 1 for row in rows)


def _oldest_batch(waiting: Sequence[Continuation], limits: BatchLimits) -> list[Continuation]:
    """The batch of the row that has waited longest."""
    if not limits.shares_prefixes:
        # Padded rows all run as long as the longest, which could carry one past the model's window.
        waiting = [row for row in waiting if row.setting.max_tokens == waiting[0].setting.max_tokens]
    batches = limits.batches([row.prompt for row in waiting], limits.tokens)
    return [waiting[index] for index in next(batch for batch in batches if 0 in batch)]


def _fitting(
    weights: Weights, rows: list[Continuation], joining: list[Continuation], limits: BatchLimits
) -> list[Continuation]:
    """The oldest of `joining` whose keys have room. One long prompt pads all the others', to many times their size.

    Only a CPU needs this, since main memory gives no error as it runs out.
    """
    if not weights.shares_prefixes or weights.device.type != "cpu":
        return joining
    most_places = limits.tokens * torch.float32.itemsize // weights.dtype.itemsize
    joining = sorted(joining, key=lambda row: row.index)
    while len(rows) + len(joining) > 1 and joining:
        paths = PrefixTree.build([row.prompt for row in rows + joining]).paths
        if packed_places(paths, SPARE_STEPS) <= most_places:
            break
        joining = joining[: 3 * len(joining) // 4]
    return joining


def _finish_padded(weights: Weights, rows: Sequence[Continuation]) -> None:
    """Let `generate` manage the model's own cache, while the tokens and the stopping stay ours."""
    width = max(len(row.prompt) for row in rows)
    tokens = [[0] * (width - len(row.prompt)) + list(row.prompt) for row in rows]
    mask = [[0] * (width - len(row.prompt)) + [1] * len(row.prompt) for row in rows]

    def force_choice(_: Tensor, logits: Tensor) -> Tensor:
        running = [place for place, row in enumerate(rows) if not row.result]
        advance([rows[place] for place in running], logits[running])
        chosen = torch.tensor([row.tokens[-1] for row in rows], device=logits.device)
        return torch.zeros_like(logits).scatter_(1, chosen[:, None], 1)

    def has_finished(ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.tensor([row.result is not None for row in rows], device=ids.device)

    weights.model.generate(
        input_ids=torch.tensor(tokens, device=weights.device),
        attention_mask=torch.tensor(mask, device=weights.device),
        do_sample=False,
        max_new_tokens=rows[0].setting.max_tokens,
        pad_token_id=0,
        logits_processor=LogitsProcessorList([force_choice]),
        stopping_criteria=StoppingCriteriaList([has_finished]),
    )
