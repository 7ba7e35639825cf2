"""Generate continuations in batches, over a prefix tree or, for other models, over padded rows."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from harness.core.records import StopReason
from harness.engine.reasoning import reply_and_thought
from harness.engine.requests import Sampling
from harness.nn.kv_cache import KeyStore
from harness.nn.limits import BatchLimits
from harness.nn.prefix_tree import PrefixTree, Tokens
from harness.nn.sampling import choose_tokens
from harness.nn.weights import Weights

JOINING_PER_ROW = 3  # a smaller batch would share too few tokens


@dataclass(frozen=True)
class Sampled:
    """A continuation. `tokens` are the ids as sampled, with the end token if there was one."""

    tokens: tuple[int, ...]
    text: str
    stop_reason: StopReason
    log_probs: tuple[float, ...] = ()
    """What a rollout server gave each token, at temperature 1."""

    def reply(self, prefill: str = "") -> str:
        """The answer that `prefill` started, without any thoughts, as evaluation reads it."""
        return reply_and_thought(prefill + self.text).reply


Finished = list[tuple[int, Sampled]]
Work = Sequence[tuple[Tokens, Sampling]]


class _Row:
    """One continuation in progress."""

    def __init__(self, index: int, prompt: Tokens, setting: Sampling, weights: Weights) -> None:
        self.index = index
        self.prompt = prompt
        self.setting = setting
        self.random = random.Random(setting.seed)
        self.tokens: list[int] = []
        self.result: Sampled | None = None
        self._weights = weights

    def append(self, token: int) -> None:
        self.tokens.append(token)
        ended = token in self._weights.end_tokens
        if not (ended or self.setting.stop or len(self.tokens) == self.setting.max_tokens):
            return
        text = self._weights.chat.text(self.tokens[:-1] if ended else self.tokens)
        if (kept := self.setting.before_stop(text)) != text:
            self.result = Sampled(tuple(self.tokens), kept, "stop")
        elif ended or len(self.tokens) == self.setting.max_tokens:
            self.result = Sampled(tuple(self.tokens), text, "end" if ended else "length")


def decode(weights: Weights, adapter: str | None, limits: BatchLimits, take: Callable[[], Work]) -> Iterator[Finished]:
    """Yield after every step the rows that it finished, numbered in the order that `take` gave them.

    The next batch joins once few rows are left, so that one long answer does not hold up the rest.
    """
    numbers = count()
    waiting: list[_Row] = []
    rows: list[_Row] = []
    store = KeyStore(weights.device)
    widest = 0
    while True:
        waiting += (_Row(next(numbers), prompt, setting, weights) for prompt, setting in take())
        if not (rows or waiting):
            return
        joining: list[_Row] = []
        if waiting and JOINING_PER_ROW * len(rows) <= min(len(waiting), widest) and len(rows) < limits.rows:
            joining = _oldest_batch(waiting, limits)[: limits.rows - len(rows)]
            waiting = [row for row in waiting if row not in joining]
            rows, widest = rows + joining, max(widest, len(joining))
        try:
            with torch.no_grad(), weights.using(adapter):
                if not weights.shares_prefixes:
                    _finish_padded(weights, rows)
                elif joining:
                    _start(weights, store, joining)
                else:
                    _step(weights, store, rows)
        except RuntimeError as error:
            limits.shrink(error, len(rows))
            waiting = [_Row(row.index, row.prompt, row.setting, weights) for row in rows] + waiting
            rows, store = [], KeyStore(weights.device)
            continue
        yield [(row.index, row.result) for row in rows if row.result]
        kept = [place for place, row in enumerate(rows) if not row.result]
        rows = [rows[place] for place in kept]
        if rows:
            store.keep(kept)
        else:
            store = KeyStore(weights.device)


def _oldest_batch(waiting: Sequence[_Row], limits: BatchLimits) -> list[_Row]:
    """The batch of the row that has waited longest."""
    if not limits.shares_prefixes:
        # Padded rows all run as long as the longest, which could carry one past the model's window.
        waiting = [row for row in waiting if row.setting.max_tokens == waiting[0].setting.max_tokens]
    batches = limits.batches([row.prompt for row in waiting], limits.tokens)
    return [waiting[index] for index in next(batch for batch in batches if 0 in batch)]


def _advance(rows: Sequence[_Row], logits: Tensor) -> None:
    tokens = choose_tokens(logits, [row.setting for row in rows], [row.random.random() for row in rows])
    for row, token in zip(rows, tokens, strict=True):
        row.append(token)


def _start(weights: Weights, store: KeyStore, rows: Sequence[_Row]) -> None:
    tree = PrefixTree.build([row.prompt for row in rows])
    store.add(tree)
    hidden = weights.packed_pass(tree.tokens, tree.positions, store)
    _advance(rows, weights.logits(hidden[[int(path[-1]) for path in tree.paths]]))


def _step(weights: Weights, store: KeyStore, rows: Sequence[_Row]) -> None:
    positions = np.array([len(row.prompt) + len(row.tokens) - 1 for row in rows])
    store.next_step()
    _advance(rows, weights.logits(weights.packed_pass([row.tokens[-1] for row in rows], positions, store)))


def _finish_padded(weights: Weights, rows: Sequence[_Row]) -> None:
    """Let `generate` manage the model's own cache, while the tokens and the stopping stay ours."""
    width = max(len(row.prompt) for row in rows)
    tokens = [[0] * (width - len(row.prompt)) + list(row.prompt) for row in rows]
    mask = [[0] * (width - len(row.prompt)) + [1] * len(row.prompt) for row in rows]

    def force_choice(_: Tensor, logits: Tensor) -> Tensor:
        running = [place for place, row in enumerate(rows) if not row.result]
        _advance([rows[place] for place in running], logits[running])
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
