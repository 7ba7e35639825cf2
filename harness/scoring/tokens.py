"""The tokenisers behind the text metrics. None needs a download."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import regex

from harness.language import is_english

WITHOUT_SPACES = ("zh", "yue", "wuu", "ja", "th", "lo", "km", "my", "bo")

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_WORD = rf"(?={_UNSPACED})\X|[\w--{_UNSPACED}]+"


@dataclass(frozen=True)
class Tokeniser:
    split: Callable[[str], Sequence[str]]
    signature: str


@dataclass(frozen=True)
class Tokenisers:
    """How one language is split for each use."""

    words: Tokeniser
    """The `esconv` convention."""
    spaced: Tokeniser
    """The `sentence` convention's BLEU."""
    alphanumeric: Tokeniser
    """The `sentence` convention's ROUGE-L."""
    length: Tokeniser


@cache
def tokenisers(language: str | None, convention: str) -> Tokenisers:
    given = Tokeniser(lambda text: text.lower().split(), "tok:given|case:lower") if convention == "spaces" else None
    spaced = Tokeniser(lambda text: text.split(" ") if text else [], "tok:space|case:kept")
    length = Tokeniser(str.split, "tok:whitespace")
    if is_english(language):
        # The second is Google's rouge-score without stemming.
        alphanumeric = Tokeniser(lambda text: re.findall("[a-z0-9]+", text.lower()), "tok:alphanumeric|case:lower")
        return Tokenisers(given or Tokeniser(_nltk_words, "tok:nltk-words|case:lower"), spaced, alphanumeric, length)
    unit = "characters" if language in WITHOUT_SPACES else "unicode-words"
    words = _matching(rf"{_WORD}|\S", f"tok:{unit}|lang:{language}", lower=True)
    alphanumeric = _matching(_WORD, f"tok:{unit}|punctuation:dropped|lang:{language}", lower=True)
    if language in WITHOUT_SPACES and not given:
        spaced, length = _matching(rf"{_WORD}|\S", f"tok:{unit}|lang:{language}", lower=False), alphanumeric
    return Tokenisers(given or words, spaced, alphanumeric, length)


def _matching(pattern: str, signature: str, lower: bool) -> Tokeniser:
    """Scripts without spaces give a token per character. Words in other scripts stay whole."""
    compiled = regex.compile(pattern, regex.VERSION1)

    def split(text: str) -> list[str]:
        text = unicodedata.normalize("NFKC", text)
        return compiled.findall(text.lower() if lower else text)

    return Tokeniser(split, f"{signature}|case:{'lower' if lower else 'kept'}")


@lru_cache(maxsize=2**16)
def _nltk_words(text: str) -> tuple[str, ...]:
    """Splitting at sentence ends stands in for Punkt, which needs a download.

    Without it, full stops inside a reply would stay attached to their words.
    """
    from nltk.tokenize import word_tokenize

    sentences = _SENTENCE_BREAK.split(text.lower())
    return tuple(token for sentence in sentences for token in word_tokenize(sentence, preserve_line=True))
