"""Generate continuations in batches, over a prefix tree or, for other models, over padded rows."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from harness.core.records import StopReason
from harness.engine.reasoning import reply_and_thought
from harness.engine.requests import ConstrainedSampling, Sampling
from harness.nn.grammar import mask_logits
from harness.nn.kv_cache import KVCache
from harness.nn.limits import BatchLimits
from harness.nn.prefix_cache import PrefixCache
from harness.nn.prefix_tree import PrefixTree, Tokens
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
    alternatives: tuple[dict[int, float], ...] = ()
    """If asked for, the log-probabilities of each token and of the likeliest in its place, at temperature 1."""

    def reply(self, prefill: str = "") -> str:
        """The answer that `prefill` started, without any thoughts, as evaluation reads it."""
        return reply_and_thought(prefill + self.text).reply


Finished = list[tuple[int, Sampled]]
Prompts = Sequence[tuple[Tokens, Sampling]]


class _Continuation:
    """One row of a batch in progress."""

    def __init__(self, index: int, prompt: Tokens, setting: Sampling, weights: Weights) -> None:
        self.index = index
        self.prompt = prompt
        self.setting = setting
        self.random = random.Random(setting.seed)
        self.tokens: list[int] = []
        self.alternatives: list[dict[int, float]] = []
        self.result: Sampled | None = None
        self._weights = weights
        regex = setting.regex if isinstance(setting, ConstrainedSampling) else ""
        self.matcher = weights.chat.grammars.start(regex) if regex and weights.chat.grammars else None

    def append(self, token: int) -> None:
        self.tokens.append(token)
        if self.matcher:
            self.matcher.consume_token(token)
        ended = token in self._weights.chat.end_tokens
        if not (ended or self.setting.stop or len(self.tokens) == self.setting.max_tokens):
            return
        text = self._weights.chat.text(self.tokens[:-1] if ended else self.tokens)
        if (kept := self.setting.before_stop(text)) != text:
            self.result = Sampled(tuple(self.tokens), kept, "stop", (), tuple(self.alternatives))
        elif ended or len(self.tokens) == self.setting.max_tokens:
            self.result = Sampled(tuple(self.tokens), text, "end" if ended else "length", (), tuple(self.alternatives))


def decode(
    weights: Weights, adapter: str | None, limits: BatchLimits, take: Callable[[], Prompts], earlier: PrefixCache | None
) -> Iterator[Finished]:
    """Yield after every step the rows that it finished, numbered in the order that `take` gave them.

    The next batch joins once few rows are left, so that one long answer does not hold up the rest.
    """
    numbers = count()
    waiting: list[_Continuation] = []
    rows: list[_Continuation] = []
    cache = KVCache(weights.device)
    widest = 0
    while True:
        waiting += (_Continuation(next(numbers), prompt, setting, weights) for prompt, setting in take())
        if not (rows or waiting):
            return
        joining: list[_Continuation] = []
        if waiting and JOINING_PER_ROW * len(rows) <= min(len(waiting), widest) and len(rows) < limits.rows:
            joining = _oldest_batch(waiting, limits)[: limits.rows - len(rows)]
            waiting = [row for row in waiting if row not in joining]
            rows, widest = rows + joining, max(widest, len(joining))
        try:
            with torch.no_grad(), weights.using(adapter):
                if not weights.shares_prefixes:
                    _finish_padded(weights, rows)
                elif joining:
                    _start(weights, cache, joining, earlier)
                else:
                    _step(weights, cache, rows)
                for place, row in enumerate(rows):
                    if row.result and earlier and weights.shares_prefixes:
                        earlier.remember([*row.prompt, *row.tokens[:-1]], partial(cache.read, place))
        except RuntimeError as error:
            if not (earlier and should_reduce_batch_size(error) and earlier.release()):
                limits.shrink(error, len(rows))
            waiting = [_Continuation(row.index, row.prompt, row.setting, weights) for row in rows] + waiting
            rows, cache = [], KVCache(weights.device)
            continue
        yield [(row.index, row.result) for row in rows if row.result]
        kept = [place for place, row in enumerate(rows) if not row.result]
        rows = [rows[place] for place in kept]
        if rows:
            cache.keep(kept)
        else:
            cache = KVCache(weights.device)


def _oldest_batch(waiting: Sequence[_Continuation], limits: BatchLimits) -> list[_Continuation]:
    """The batch of the row that has waited longest."""
    if not limits.shares_prefixes:
        # Padded rows all run as long as the longest, which could carry one past the model's window.
        waiting = [row for row in waiting if row.setting.max_tokens == waiting[0].setting.max_tokens]
    batches = limits.batches([row.prompt for row in waiting], limits.tokens)
    return [waiting[index] for index in next(batch for batch in batches if 0 in batch)]


def _advance(rows: Sequence[_Continuation], logits: Tensor) -> None:
    logits = mask_logits(logits, [row.matcher for row in rows])
    tokens = choose_tokens(logits, [row.setting for row in rows], [row.random.random() for row in rows])
    for place, (row, token) in enumerate(zip(rows, tokens, strict=True)):
        if isinstance(row.setting, ConstrainedSampling) and row.setting.alternatives:
            log_probs = logits[place].float().log_softmax(-1)
            kept = [*log_probs.topk(min(row.setting.alternatives, len(log_probs))).indices.tolist(), token]
            row.alternatives.append(dict(zip(kept, log_probs[kept].tolist(), strict=True)))
        row.append(token)


def _start(weights: Weights, cache: KVCache, rows: Sequence[_Continuation], earlier: PrefixCache | None) -> None:
    tree = PrefixTree.build([row.prompt for row in rows])
    known, blocks = earlier.recall(tree) if earlier else (np.empty(0, np.int64), [])
    fresh = cache.add(tree, known, blocks)
    hidden = weights.packed_pass(tree.tokens[fresh], tree.positions[fresh], cache)
    _advance(rows, weights.logits(hidden[np.searchsorted(fresh, [path[-1] for path in tree.paths]).tolist()]))


def _step(weights: Weights, cache: KVCache, rows: Sequence[_Continuation]) -> None:
    positions = np.array([len(row.prompt) + len(row.tokens) - 1 for row in rows])
    cache.next_step()
    _advance(rows, weights.logits(weights.packed_pass([row.tokens[-1] for row in rows], positions, cache)))


def _finish_padded(weights: Weights, rows: Sequence[_Continuation]) -> None:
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


def choose_tokens(logits: Tensor, settings: Sequence[Sampling], draws: Sequence[float]) -> list[int]:
    """Pick a token per row of `logits` [rows, vocabulary] by inverting its distribution at `draws`.

    Drawing outside torch makes a row's result independent of its neighbours and of the device.
    """
    if not logits.amax(-1).isfinite().all():
        raise FloatingPointError("The model's logits are not finite.")
    alike: defaultdict[tuple[float, int | None, float], list[int]] = defaultdict(list)
    for row, setting in enumerate(settings):
        alike[setting.temperature, setting.top_k, setting.top_p].append(row)
    chosen = torch.empty(len(settings), dtype=torch.long, device=logits.device)
    for (temperature, top_k, top_p), rows in alike.items():
        scores = (logits if len(alike) == 1 else logits[rows]).float()
        if temperature == 0:
            chosen[rows] = scores.argmax(-1)
        else:
            uniform = torch.tensor([draws[row] for row in rows], device=logits.device)
            chosen[rows] = _draw(scores, temperature, top_k, top_p, uniform)
    return chosen.tolist()


def _draw(scores: Tensor, temperature: float, top_k: int | None, top_p: float, uniform: Tensor) -> Tensor:
    candidates = None
    if top_k or top_p < 1:
        scores, candidates = scores.topk(min(top_k or scores.shape[-1], scores.shape[-1]))
    probabilities = (scores / temperature).softmax(-1)
    if top_p < 1:
        probabilities = probabilities.masked_fill(probabilities.cumsum(-1) - probabilities >= top_p, 0)
    cumulative = probabilities.cumsum(-1)
    # 1 - u lies in (0, 1], so the search can never land on a token of zero probability.
    picks = torch.searchsorted(cumulative, ((1 - uniform).clamp(min=1e-9) * cumulative[:, -1])[:, None])
    return (picks if candidates is None else candidates.gather(-1, picks))[:, 0]
