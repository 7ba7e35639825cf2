"""Choose each row's next token from its logits."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from harness.engine.requests import Sampling
from harness.nn.continuation import Continuation
from harness.nn.grammar import mask_logits

BROKEN = -1
"""Stands for the token of a row whose logits are not finite."""


class Chooser:
    """Picks tokens by inverting each row's distribution at a draw, and never waits for the device.

    Drawing outside torch makes a row's result independent of its neighbours and of the device.
    """

    def __init__(self, settings: Sequence[Sampling], device: torch.device) -> None:
        alike: defaultdict[tuple[float, int | None, float], list[int]] = defaultdict(list)
        for row, setting in enumerate(settings):
            alike[setting.temperature, setting.top_k, setting.top_p].append(row)
        self._kinds = list(alike)
        self._rows = [torch.tensor(rows, device=device) for rows in alike.values()] if len(alike) > 1 else []

    def __call__(self, logits: Tensor, draws: Tensor) -> Tensor:
        """`logits` is [rows, vocabulary], and `draws` [rows] is uniform."""
        if len(self._kinds) == 1:
            chosen = _pick(logits, draws, *self._kinds[0])
        else:
            chosen = torch.empty_like(draws, dtype=torch.long)
            for kind, rows in zip(self._kinds, self._rows, strict=True):
                chosen.index_copy_(0, rows, _pick(logits.index_select(0, rows), draws.index_select(0, rows), *kind))
        return chosen.masked_fill_(~logits.amax(-1).isfinite(), BROKEN)


def draws_for(rows: Sequence[Continuation], steps: int, device: torch.device) -> Tensor:
    """[steps, rows]"""
    return torch.tensor([[row.random.random() for row in rows] for _ in range(steps)], device=device)


def append(rows: Sequence[Continuation], tokens: Sequence[int]) -> None:
    """A row that has ended ignores its token."""
    for row, token in zip(rows, tokens, strict=True):
        if row.result:
            continue
        if token == BROKEN:
            raise FloatingPointError("The model's logits are not finite.")
        row.append(token)


def advance(rows: Sequence[Continuation], logits: Tensor) -> None:
    """Give each row one more token, within its grammar, and note any alternatives that it wants."""
    logits = mask_logits(logits, [None if row.result else row.matcher for row in rows])
    choose = Chooser([row.setting for row in rows], logits.device)
    tokens = choose(logits, draws_for(rows, 1, logits.device)[0]).tolist()
    for place, (row, token) in enumerate(zip(rows, tokens, strict=True)):
        if row.alternatives_wanted and not row.result:
            log_probs = logits[place].float().log_softmax(-1)
            kept = [*log_probs.topk(min(row.alternatives_wanted, len(log_probs))).indices.tolist(), token]
            row.alternatives.append(dict(zip(kept, log_probs[kept].tolist(), strict=True)))
    append(rows, tokens)


def _pick(logits: Tensor, draws: Tensor, temperature: float, top_k: int | None, top_p: float) -> Tensor:
    scores, candidates = logits.float(), None
    if temperature == 0:
        return scores.argmax(-1)
    if top_k or top_p < 1:
        scores, candidates = scores.topk(min(top_k or scores.shape[-1], scores.shape[-1]))
    probabilities = (scores / temperature).softmax(-1)
    if top_p < 1:
        probabilities = probabilities.masked_fill(probabilities.cumsum(-1) - probabilities >= top_p, 0)
    cumulative = probabilities.cumsum(-1)
    # 1 - u lies in (0, 1], so the search can never land on a token of zero probability.
    picks = torch.searchsorted(cumulative, ((1 - draws).clamp(min=1e-9) * cumulative[:, -1])[:, None])
    picks = picks.clamp_(max=scores.shape[-1] - 1)  # a search among NaNs runs off the end
    return (picks if candidates is None else candidates.gather(-1, picks))[:, 0]
