"""The local judge's pretrained models, each behind one batched call.

Both run in float32 and pad on the right, so a text's result does not depend on the rest of its batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

Floats = NDArray[np.float32]

BATCH_TOKENS = 384
ENCODER_TOKENS = 80
REPLY_TOKENS = 80

OPENING = '"'
"""An open quotation mark tells a model trained on web pages to expect speech."""
ENDINGS = (".", "!", "?", '."', '!"', '?"', ',"', '"')
COMMON_TOKENS = 8192
"""A token is weighed against only the commonest others. The whole vocabulary would double the work."""
MAX_GAIN = 5.0
"""The second half of a rare word is nearly certain, which says nothing about word order."""
BYTE_TOKENS = 256
ZIPF_OFFSET = 30
ZIPF_SCALE = 10.0


class Encoder:
    """Sentence embeddings: the mean of a transformer's last layer, scaled to unit length."""

    def __init__(self, name: str, device: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModel.from_pretrained(name, dtype=torch.float32).to(device).eval()
        self._device = device

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> dict[str, Floats]:
        """The embedding of each distinct text."""
        distinct = list(dict.fromkeys(texts))
        rows = self._tokenizer(distinct, truncation=True, max_length=ENCODER_TOKENS)["input_ids"]
        vectors: dict[str, Floats] = {}
        for indices, ids, mask in _batches(rows, self._device):
            hidden = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
            pooled = torch.nn.functional.normalize((hidden * mask[..., None]).sum(1), dim=-1)
            vectors.update(zip((distinct[index] for index in indices), pooled.cpu().numpy(), strict=True))
        return vectors


@dataclass(frozen=True)
class Reading:
    """How a language model finds a text, in nats."""

    order: float
    """The mean gain per token over guessing from word frequency, so rare words are not held against it."""
    ending: float
    """The log-probability that the sentence ends after the last token."""


class LanguageModel:
    """Token probabilities under a GPT-2 model."""

    def __init__(self, name: str, device: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModel.from_pretrained(name, dtype=torch.float32).to(device).eval()
        # GPT-2's output layer is its input embedding.
        self._vocabulary = self._model.get_input_embeddings().weight
        self._device = device
        self._opening = self._encode(OPENING)
        self._endings = [self._encode(mark)[0] for mark in ENDINGS]

    @torch.inference_mode()
    def read(self, texts: Sequence[str]) -> dict[str, Reading]:
        """The reading of each distinct text, or of its end if it is long. No text may be empty."""
        distinct = list(dict.fromkeys(texts))
        rows = [self._opening + self._encode(text)[-REPLY_TOKENS:] for text in distinct]
        start = len(self._opening)
        readings = {}
        for indices, ids, mask in _batches(rows, self._device):
            hidden = self._model(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state
            common = hidden @ self._vocabulary[:COMMON_TOKENS].T
            totals = common.logsumexp(-1)
            for at, index in enumerate(indices):
                last = len(rows[index]) - 1
                tokens, before = ids[at, start : last + 1], slice(start - 1, last)
                logits, total = (hidden[at, before] * self._vocabulary[tokens]).sum(-1), totals[at, before]
                total = torch.where(tokens < COMMON_TOKENS, total, total.logaddexp(logits))
                gains = logits - total - _zipf(tokens)
                readings[distinct[index]] = Reading(
                    order=float(gains.clamp(max=MAX_GAIN).mean()),
                    ending=float(common[at, last, self._endings].logsumexp(0) - totals[at, last]),
                )
        return readings

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def _zipf(tokens: torch.Tensor) -> torch.Tensor:
    """Log-frequencies by Zipf's law, without a corpus: GPT-2 numbers its merges from common to rare."""
    rank = (tokens - BYTE_TOKENS).clamp(min=0)
    return -(ZIPF_SCALE * (rank + ZIPF_OFFSET)).log()


def _batches(rows: Sequence[list[int]], device: str) -> Iterator[tuple[list[int], torch.Tensor, torch.Tensor]]:
    """Group rows of like length. Yields their indices, padded ids and attention mask."""
    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    while order:
        size = max(1, BATCH_TOKENS // len(rows[order[0]]))
        indices, order = order[:size], order[size:]
        ids = [torch.tensor(rows[index]) for index in indices]
        mask = [torch.ones_like(row) for row in ids]
        yield indices, pad_sequence(ids, True).to(device), pad_sequence(mask, True).to(device)
