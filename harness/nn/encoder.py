"""Text encoders. They run in float32 and pad on the right, so a batch does not change a result."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from harness.nn.limits import BatchLimits
from harness.nn.loading import load_whole, require_vocabulary
from harness.nn.masks import finite_padding
from harness.nn.prefix_tree import Tokens
from harness.nn.team import Team

Floats = NDArray[np.float32]

BATCH_TOKENS = 384
TRAINING_BATCH_TOKENS = 2048
BATCH_TOKENS_ON_AN_ACCELERATOR = 8192  # there a pass costs its launches, and padding is nearly free
HEAD = "head.safetensors"
LABELS = "labels.json"


class Encoder:
    """A text's vector is the mean of a transformer's last layer. With a head, it also scores labels."""

    sharded = False

    def __init__(
        self, name: str, device: str, max_tokens: int, revision: str | None = None, *, trust_remote_code: bool = False
    ) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
        require_vocabulary(self._tokenizer)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # a pooler that the files lack is made up, and would make equal checkpoints differ
            self._model = load_whole(
                AutoModel, name, revision=revision, dtype=torch.float32, trust_remote_code=trust_remote_code
            )
        self._model.to(device).eval()
        self.max_tokens: int = min(max_tokens, self._tokenizer.model_max_length)
        self.device = device
        self.width: int = self._model.config.hidden_size
        self.labels: list[str] = []
        """What the head scores, in order."""
        self._head: torch.nn.Linear | None = None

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

    def add_head(self, labels: Sequence[str], seed: int) -> None:
        """Put a new linear layer on top, which is trained and saved with the rest."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._head = torch.nn.Linear(self.width, len(labels)).to(self.device)
        self.labels = list(map(str, labels))

    def logits(self, rows: Sequence[Tokens]) -> torch.Tensor:
        """The head's score for each label [rows, labels], with gradients."""
        if self._head is None:
            raise ValueError("This encoder has no head. Call add_head first.")
        return self._head(self.states(rows))  # type: ignore[no-any-return]

    def parameters(self) -> dict[str, torch.nn.Parameter]:
        """All the weights, with the head's."""
        return dict(self._model.named_parameters()) | dict(self._head.named_parameters("head") if self._head else ())

    def gathered(self) -> AbstractContextManager[None]:
        """As `Network.gathered`. Every process already holds the whole of an encoder."""
        return nullcontext()

    def save(self, folder: Path) -> None:
        """Write a folder that plain transformers loads, with any head beside it. The first process writes."""
        if Team().is_main:
            self._model.save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)
            if self._head:
                save_file(self._head.state_dict(), folder / HEAD)
                (folder / LABELS).write_text(json.dumps(self.labels))

    def load_head(self, folder: Path) -> None:
        """Take the head that `save` wrote, if it wrote one."""
        if (folder / HEAD).exists():
            self.add_head(json.loads((folder / LABELS).read_bytes()), seed=0)
            assert self._head
            self._head.load_state_dict(load_file(folder / HEAD))

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> dict[str, Floats]:
        """The embedding of each distinct text, scaled to unit length."""
        distinct = list(dict.fromkeys(texts))
        rows = self._tokenizer(distinct, truncation=True, max_length=self.max_tokens)["input_ids"]
        vectors: dict[str, Floats] = {text: np.zeros(self.width, np.float32) for text in distinct}
        for indices, ids, mask in padded_batches(rows, self.device):
            pooled = torch.nn.functional.normalize(self._sums(ids, mask), dim=-1)
            vectors.update(zip((distinct[index] for index in indices), pooled.cpu().numpy(), strict=True))
        return vectors

    @torch.inference_mode()
    def token_states(self, texts: Sequence[str], layer: int) -> list[torch.Tensor]:
        """Each text's vectors [tokens, width] after a layer, counted from 1. A long text loses its end."""
        # RoBERTa would otherwise split a text's first word unlike the same word further on.
        space = " " if self._model.config.model_type == "roberta" else ""
        spaced = [space + text for text in texts]
        rows = self._tokenizer(spaced, truncation=True, max_length=self.max_tokens)["input_ids"] if texts else []
        states = [torch.zeros(0, self.width)] * len(rows)
        for indices, ids, mask in padded_batches(rows, self.device, TRAINING_BATCH_TOKENS):
            with finite_padding():
                hidden = self._model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states[layer]
            for index, own in zip(indices, hidden.cpu(), strict=True):
                states[index] = own[: len(rows[index])]
        return states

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
    max_tokens = max_tokens if device == "cpu" else BATCH_TOKENS_ON_AN_ACCELERATOR
    limits = BatchLimits(max_tokens, len(rows), shares_prefixes=False)
    for places in limits.batches([rows[index] for index in filled], max_tokens):
        indices = [filled[place] for place in places]
        ids = [torch.tensor(rows[index]) for index in indices]
        mask = [torch.ones_like(row) for row in ids]
        yield indices, pad_sequence(ids, True).to(device), pad_sequence(mask, True).to(device)
