"""Generate a batch of continuations, over a prefix tree or, for other models, over padded rows."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from harness.engine.requests import Sampling
from harness.nn.attention import DecodeLayout
from harness.nn.prefix_tree import PrefixTree, Tokens
from harness.nn.sampling import choose_tokens
from harness.nn.weights import Weights
from harness.records import StopReason


@dataclass(frozen=True)
class Sampled:
    """A continuation. `tokens` are the ids as sampled, with the end token if there was one."""

    tokens: tuple[int, ...]
    text: str
    stop_reason: StopReason


Finished = list[tuple[int, Sampled]]


class _Row:
    """One continuation in progress."""

    def __init__(self, index: int, setting: Sampling, weights: Weights) -> None:
        self.index = index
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
        if cuts := [text.index(stop) for stop in self.setting.stop if stop in text]:
            self.result = Sampled(tuple(self.tokens), text[: min(cuts)], "stop")
        elif ended or len(self.tokens) == self.setting.max_tokens:
            self.result = Sampled(tuple(self.tokens), text, "end" if ended else "length")


def _advance(rows: Sequence[_Row], logits: Tensor) -> None:
    tokens = choose_tokens(logits, [row.setting for row in rows], [row.random.random() for row in rows])
    for row, token in zip(rows, tokens, strict=True):
        row.append(token)


def decode_tree(
    weights: Weights, adapter: str | None, prompts: Sequence[Tokens], settings: Sequence[Sampling]
) -> Iterator[Finished]:
    """Yield after every step the rows that it finished, so that the caller can do other work between."""
    rows = [_Row(index, setting, weights) for index, setting in enumerate(settings)]
    tree = PrefixTree.build(prompts)
    layout = DecodeLayout(tree, weights.device)
    with torch.no_grad(), weights.using(adapter):
        hidden = weights.packed_pass(tree.tokens, tree.positions, layout)
        _advance(rows, weights.logits(hidden[[int(path[-1]) for path in tree.paths]]))
    while True:
        yield [(row.index, row.result) for row in rows if row.result]
        kept = [place for place, row in enumerate(rows) if not row.result]
        if not kept:
            return
        rows = [rows[place] for place in kept]
        positions = np.array([len(prompts[row.index]) + len(row.tokens) - 1 for row in rows])
        with torch.no_grad(), weights.using(adapter):
            layout.next_step(kept)
            hidden = weights.packed_pass([row.tokens[-1] for row in rows], positions, layout)
            _advance(rows, weights.logits(hidden))


def decode_padded(
    weights: Weights, adapter: str | None, prompts: Sequence[Tokens], settings: Sequence[Sampling]
) -> Iterator[Finished]:
    """Let `generate` manage the model's own cache, while the tokens and the stopping stay ours."""
    rows = [_Row(index, setting, weights) for index, setting in enumerate(settings)]
    width = max(map(len, prompts))
    tokens = [[0] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]

    def force_choice(_: Tensor, logits: Tensor) -> Tensor:
        running = [row for row in rows if not row.result]
        _advance(running, logits[[row.index for row in running]])
        chosen = torch.tensor([row.tokens[-1] for row in rows], device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter_(1, chosen[:, None], 0)

    def has_finished(ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.tensor([row.result is not None for row in rows], device=ids.device)

    with torch.no_grad(), weights.using(adapter):
        weights.model.generate(
            input_ids=torch.tensor(tokens, device=weights.device),
            attention_mask=torch.tensor(mask, device=weights.device),
            do_sample=False,
            max_new_tokens=max(setting.max_tokens for setting in settings),
            pad_token_id=0,
            logits_processor=LogitsProcessorList([force_choice]),
            stopping_criteria=StoppingCriteriaList([has_finished]),
        )
    yield [(row.index, row.result) for row in rows if row.result]
