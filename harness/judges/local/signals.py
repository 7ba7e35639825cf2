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
CONTEXT_TOKENS = 24

OPENING = '"'
"""An open quotation mark tells a model trained on web pages to expect speech."""
NEXT_SPEAKER = '"\n\n'
ENDINGS = (".", "!", "?", '."', '!"', '?"', ',"', '"')
COMMON_TOKENS = 8192
"""A token is weighed against only the commonest others. The whole vocabulary would double the work."""
MAX_GAIN = 5.0
"""The second half of a rare word is nearly certain, which says nothing about word order."""
SURPRISING = 7.0
"""In nats: a token that had less than about one chance in a thousand."""
BYTE_TOKENS = 256
ZIPF_OFFSET = 30
ZIPF_SCALE = 10.0


@dataclass(frozen=True)
class Reading:
    """How a language model finds a reply, after the utterance that it answers. All are in nats."""

    order: float
    """The mean gain per token over guessing from word frequency, so rare words are not held against it."""
    surprise: float
    """The mean per token of what exceeds `SURPRISING`. A few words that do not belong stand out in it."""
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
    def read(self, exchanges: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Reading]:
        """The reading of each distinct (context, reply), or of their ends if they are long. No reply may be empty."""
        distinct = list(dict.fromkeys(exchanges))
        prompts = [self._prompt(context) for context, _ in distinct]
        rows = [
            prompt + self._encode(text)[-REPLY_TOKENS:] for prompt, (_, text) in zip(prompts, distinct, strict=True)
        ]
        readings = {}
        for indices, ids, mask in padded_batches(rows, self._device):
            hidden = self._model(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state
            for at, index in enumerate(indices):
                start, end = len(prompts[index]), len(rows[index])
                readings[distinct[index]] = self._reading(hidden[at, start - 1 : end], ids[at, start:end])
        return readings

    def _reading(self, hidden: torch.Tensor, tokens: torch.Tensor) -> Reading:
        """`hidden` has the state before each token, and after the last."""
        common = hidden @ self._vocabulary[:COMMON_TOKENS].T
        totals, logits = common.logsumexp(-1), (hidden[:-1] * self._vocabulary[tokens]).sum(-1)
        log_probs = logits - torch.where(tokens < COMMON_TOKENS, totals[:-1], totals[:-1].logaddexp(logits))
        return Reading(
            order=float((log_probs - _zipf(tokens)).clamp(max=MAX_GAIN).mean()),
            surprise=float((-log_probs - SURPRISING).clamp(min=0).mean()),
            ending=float(common[-1, self._endings].logsumexp(0) - totals[-1]),
        )

    def _prompt(self, context: str) -> list[int]:
        quoted = self._opening + self._encode(context)[-CONTEXT_TOKENS:] + self._encode(NEXT_SPEAKER)
        return (quoted if context else []) + self._opening

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def _zipf(tokens: torch.Tensor) -> torch.Tensor:
    """Log-frequencies by Zipf's law, without a corpus: GPT-2 numbers its merges from common to rare."""
    rank = (tokens - BYTE_TOKENS).clamp(min=0)
    return -(ZIPF_SCALE * (rank + ZIPF_OFFSET)).log()
