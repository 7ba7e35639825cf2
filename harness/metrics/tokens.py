"""The tokenisers behind the text metrics. None needs a download."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import regex

from harness.core.language import is_english
from harness.core.typography import PLAIN, plain_characters, plain_text

WITHOUT_SPACES = ("zh", "yue", "wuu", "ja", "th", "lo", "km", "my", "bo")

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+")
_CLOSING_MARK = re.compile(r"([^.,!?])[.,!?]+(?!\S)")
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
WORD = rf"(?={UNSPACED})\X|[\w--{UNSPACED}]+"


@dataclass(frozen=True)
class Tokeniser:
    split: Callable[[str], Sequence[str]]
    signature: str
    if_untokenised: "Tokeniser | None" = None
    """Where `split` expects tokens, the tokeniser for text that has none, such as a floor's or a corpus's."""

    def split_all(self, texts: Sequence[str]) -> list[Sequence[str]]:
        """The tokens of texts that have one author: a system's replies, or the references."""
        tokeniser = self.if_untokenised if self.if_untokenised and not _are_tokenised(texts) else self
        return list(map(tokeniser.split, texts))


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
    spaced, length = _plain(str.split, "tok:space|case:kept"), _plain(str.split, "tok:whitespace")
    if is_english(language):
        words = _plain(_nltk_words, "tok:nltk-words|case:lower")
        # Google's rouge-score without stemming.
        alphanumeric = _plain(lambda text: re.findall("[a-z0-9]+", text.lower()), "tok:alphanumeric|case:lower")
    else:
        unit = "characters" if language in WITHOUT_SPACES else "unicode-words"
        words = _matching(rf"{WORD}|\S", f"tok:{unit}|lang:{language}", lower=True)
        alphanumeric = _matching(WORD, f"tok:{unit}|punctuation:dropped|lang:{language}", lower=True)
        if language in WITHOUT_SPACES and convention != "spaces":
            spaced, length = _matching(rf"{WORD}|\S", f"tok:{unit}|lang:{language}", lower=False), alphanumeric
    if convention == "spaces":
        words = Tokeniser(lambda text: plain_characters(text).lower().split(), f"tok:given|case:lower|{PLAIN}", words)
    return Tokenisers(words, spaced, alphanumeric, length)


def _plain(split: Callable[[str], Sequence[str]], signature: str) -> Tokeniser:
    return Tokeniser(lambda text: split(plain_text(text)), f"{signature}|{PLAIN}")


def _matching(pattern: str, signature: str, lower: bool) -> Tokeniser:
    """Scripts without spaces give a token per character. Words in other scripts stay whole."""
    compiled = regex.compile(pattern, regex.VERSION1)
    case = "lower" if lower else "kept"
    return _plain(lambda text: compiled.findall(text.lower() if lower else text), f"{signature}|case:{case}")


def _are_tokenised(texts: Sequence[str]) -> bool:
    """Whether punctuation mostly stands apart. Tokenised text too has some that does not, as in "mr."."""
    before = [mark[1] for text in texts for mark in _CLOSING_MARK.finditer(plain_characters(text))]
    return 2 * sum(map(str.isspace, before)) >= len(before)


@lru_cache(maxsize=2**16)
def _nltk_words(text: str) -> tuple[str, ...]:
    """Splitting at sentence ends stands in for Punkt, which needs a download.

    Without it, full stops inside a reply would stay attached to their words.
    """
    from nltk.tokenize import word_tokenize

    sentences = _SENTENCE_BREAK.split(text.lower())
    return tuple(token for sentence in sentences for token in word_tokenize(sentence, preserve_line=True))
