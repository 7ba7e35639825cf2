"""Choose next tokens, with each row under its own settings and its own random numbers."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from harness.engine.requests import Sampling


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
