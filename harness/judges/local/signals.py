"""The local judge's language model, behind one batched call.

It runs in float32 and pads on the right, so a text's result does not depend on the rest of its batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import AutoModel, AutoTokenizer

from harness.nn.encoder import padded_batches
from harness.nn.loading import load_whole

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
        self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self._model = load_whole(AutoModel, name, dtype=torch.float32, trust_remote_code=False).to(device).eval()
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
        for indices, ids, mask in padded_batches(rows, self._device):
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
