"""BERTScore's greedy matching of tokens (Zhang et al., 2020, arXiv:1904.09675)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from harness.nn.encoder import Encoder


def match_tokens(encoder: Encoder, pairs: Sequence[tuple[str, str]], layer: int) -> list[tuple[float, float]]:
    """The precision and the recall of each candidate against its reference. An empty text gets 0."""
    texts = list(dict.fromkeys(text for pair in pairs for text in pair if text))
    vectors = dict(zip(texts, encoder.token_states(texts, layer), strict=True))
    return [_greedy(vectors[one], vectors[other]) if one and other else (0.0, 0.0) for one, other in pairs]


def _greedy(candidate: Tensor, reference: Tensor) -> tuple[float, float]:
    """The markers at both ends of a text can be matched to, but are not averaged over."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0, 0.0
    cosines = torch.nn.functional.normalize(candidate, dim=-1) @ torch.nn.functional.normalize(reference, dim=-1).T
    return float(cosines.amax(1)[1:-1].mean()), float(cosines.amax(0)[1:-1].mean())
