"""Hold a continuation to a regular expression, by masking the tokens that would leave it."""

import string
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor

from harness.core.errors import CallError


class Grammars:
    """The grammars over one vocabulary. Raises ValueError for a tokenizer that cannot spell any text in bytes."""

    def __init__(self, tokenizer: Any, end_tokens: Collection[int]) -> None:
        self._vocabulary: LLTokenizer = from_tokenizer(tokenizer, eos_token=sorted(end_tokens))
        self.spelling = cache(lambda token: self._spelling(token, end_tokens))
        """A token's bytes."""
        single = {self._vocabulary.decode_bytes([token]) for token in range(self._vocabulary.vocab_size)}
        if not single.issuperset(each.encode() for each in f'{string.ascii_letters}{string.digits} \n:".'):
            raise ValueError("A grammar could lead where no token goes on.")
        self._compiled = lru_cache(maxsize=64)(self._compile)

    def start(self, regex: str) -> LLMatcher:
        """A matcher at the start of an answer."""
        return self._compiled(regex).deep_copy()

    def _spelling(self, token: int, end_tokens: Collection[int]) -> bytes:
        """An end token ends its line. A model may have more rows than its tokenizer has tokens."""
        if token in end_tokens:
            return b"\n"
        return self._vocabulary.decode_bytes([token]) if token < self._vocabulary.vocab_size else b"\0"

    def _compile(self, regex: str) -> LLMatcher:
        matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_regex(regex), log_level=0)
        if matcher.is_error():
            raise CallError(f"The form cannot be made into a grammar: {matcher.get_error().splitlines()[0]}")
        return matcher


def mask_logits(logits: Tensor, matchers: Sequence[LLMatcher | None]) -> Tensor:
    """`logits` [rows, vocabulary], with minus infinity for each token that a row's grammar forbids next."""
    if not any(matchers):
        return logits
    # A model may have more rows than its tokenizer has tokens. They stay forbidden.
    allowed = np.zeros((len(matchers), (logits.shape[1] + 7) // 8), np.uint8)
    for bits, matcher in zip(allowed, matchers, strict=True):
        mask = np.frombuffer(matcher.compute_bitmask(), np.uint8)[: len(bits)] if matcher else np.full_like(bits, 255)
        bits[: len(mask)] = mask
    forbidden = np.unpackbits(~allowed, axis=1, count=logits.shape[1], bitorder="little").view(bool)
    return logits.masked_fill(torch.from_numpy(forbidden).to(logits.device), -torch.inf)
