"""Sentence embeddings. They run in float32 and pad on the right, so a batch does not change a result."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from harness.nn.limits import BatchLimits
from harness.nn.loading import load_whole
from harness.nn.masks import finite_padding
from harness.nn.prefix_tree import Tokens

Floats = NDArray[np.float32]

BATCH_TOKENS = 384
TRAINING_BATCH_TOKENS = 2048


class Encoder:
    """Sentence embeddings: the mean of a transformer's last layer, scaled to unit length."""

    sharded = False

    def __init__(
        self, name: str, device: str, max_tokens: int, revision: str | None = None, *, trust_remote_code: bool = False
    ) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
        self._model = load_whole(
            AutoModel, name, revision=revision, dtype=torch.float32, trust_remote_code=trust_remote_code
        )
        self._model.to(device).eval()
        self.max_tokens: int = min(max_tokens, self._tokenizer.model_max_length)
        self.device = device
        self.width: int = self._model.config.hidden_size

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer(text, verbose=False)["input_ids"])

    def tokens(self, text: str) -> list[int]:
        """A text's ids. One that is too long keeps its opening marker and its end."""
        ids = list(self._tokenizer(text, verbose=False)["input_ids"])
        return ids[:1] + ids[1:][1 - self.max_tokens :]

    def batches(self, sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        return BatchLimits(max_tokens, len(sequences), shares_prefixes=False).batches(sequences, max_tokens)

    def states(self, rows: Sequence[Tokens]) -> torch.Tensor:
        """The mean of the last layer [rows, width], unscaled and with gradients."""
        means = torch.zeros(len(rows), self.width, device=self.device)
        for indices, ids, mask in padded_batches(list(map(list, rows)), self.device, TRAINING_BATCH_TOKENS):
            means[indices] = self._sums(ids, mask) / mask.sum(1, keepdim=True)
        return means

    def parameters(self) -> dict[str, torch.nn.Parameter]:
        return dict(self._model.named_parameters())

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> dict[str, Floats]:
        """The embedding of each distinct text."""
        distinct = list(dict.fromkeys(texts))
        rows = self._tokenizer(distinct, truncation=True, max_length=self.max_tokens)["input_ids"]
        vectors: dict[str, Floats] = {text: np.zeros(self.width, np.float32) for text in distinct}
        for indices, ids, mask in padded_batches(rows, self.device):
            pooled = torch.nn.functional.normalize(self._sums(ids, mask), dim=-1)
            vectors.update(zip((distinct[index] for index in indices), pooled.cpu().numpy(), strict=True))
        return vectors

    def _sums(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        with finite_padding():  # under a sliding window, as in ModernBERT, far padding would see no key
            hidden: torch.Tensor = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
        return (hidden * mask[..., None]).sum(1)


def padded_batches(
    rows: Sequence[list[int]], device: str, max_tokens: int = BATCH_TOKENS
) -> Iterator[tuple[list[int], torch.Tensor, torch.Tensor]]:
    """Group rows of like length. Yields their indices, padded ids and attention mask.

    Rows without a token are left out: they would be all padding, and their mean 0 / 0.
    """
    filled = [index for index, row in enumerate(rows) if row]
    limits = BatchLimits(max_tokens, len(rows), shares_prefixes=False)
    for places in limits.batches([rows[index] for index in filled], max_tokens):
        indices = [filled[place] for place in places]
        ids = [torch.tensor(rows[index]) for index in indices]
        mask = [torch.ones_like(row) for row in ids]
        yield indices, pad_sequence(ids, True).to(device), pad_sequence(mask, True).to(device)
