"""The tokenisers behind the text metrics. None needs a download."""

import re
from functools import lru_cache

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+")
SIGNATURES = {"esconv": "tok:nltk-words|case:lower", "spaces": "tok:given|case:lower"}


@lru_cache(maxsize=2**16)
def words(text: str, tokenizer: str) -> tuple[str, ...]:
    """The `esconv` convention's tokens.

    Splitting at sentence ends stands in for Punkt, which needs a download. Without it, full stops inside a
    reply would stay attached to their words.
    """
    if tokenizer == "spaces":
        return tuple(text.lower().split())
    from nltk.tokenize import word_tokenize

    sentences = _SENTENCE_BREAK.split(text.lower())
    return tuple(token for sentence in sentences for token in word_tokenize(sentence, preserve_line=True))


def letters_and_digits(text: str) -> list[str]:
    """The tokens of Google's rouge-score, without stemming."""
    return re.findall(r"[a-z0-9]+", text.lower())
