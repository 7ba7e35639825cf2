"""Sentence embeddings. They run in float32 and pad on the right, so a batch does not change a result."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

Floats = NDArray[np.float32]

BATCH_TOKENS = 384


class Encoder:
    """Sentence embeddings: the mean of a transformer's last layer, scaled to unit length."""

    def __init__(self, name: str, device: str, max_tokens: int, revision: str | None = None) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        self._model = AutoModel.from_pretrained(
            name, revision=revision, dtype=torch.float32, trust_remote_code=False, use_safetensors=True
        )
        self._model.to(device).eval()
        self.max_tokens: int = min(max_tokens, self._tokenizer.model_max_length)
        self._device = device

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer(text, verbose=False)["input_ids"])

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> dict[str, Floats]:
        """The embedding of each distinct text."""
        distinct = list(dict.fromkeys(texts))
        rows = self._tokenizer(distinct, truncation=True, max_length=self.max_tokens)["input_ids"]
        vectors: dict[str, Floats] = {}
        for indices, ids, mask in padded_batches(rows, self._device):
            hidden = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
            pooled = torch.nn.functional.normalize((hidden * mask[..., None]).sum(1), dim=-1)
            vectors.update(zip((distinct[index] for index in indices), pooled.cpu().numpy(), strict=True))
        return vectors


def padded_batches(rows: Sequence[list[int]], device: str) -> Iterator[tuple[list[int], torch.Tensor, torch.Tensor]]:
    """Group rows of like length. Yields their indices, padded ids and attention mask."""
    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    while order:
        size = max(1, BATCH_TOKENS // len(rows[order[0]]))
        indices, order = order[:size], order[size:]
        ids = [torch.tensor(rows[index]) for index in indices]
        mask = [torch.ones_like(row) for row in ids]
        yield indices, pad_sequence(ids, True).to(device), pad_sequence(mask, True).to(device)
