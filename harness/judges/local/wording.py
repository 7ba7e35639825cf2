"""Text statistics for the faults that pretrained models miss: they find loops and copies very likely."""

import re
from collections.abc import Sequence
from functools import lru_cache

from nltk.stem import PorterStemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from harness.core.typography import plain_text

NEARBY_WORDS = 10
FREE_MARKS = 2
LONGEST_WORD = 20

_WORD = re.compile(r"\w+(?:'\w+)?")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+")
_CLOSING = re.compile(r"[\W_]*")

# A copy with the speaker swapped is still a copy.
_PERSONLESS = {
    **dict.fromkeys(("i", "me", "we", "us"), "you"),
    **dict.fromkeys(("my", "our"), "your"),
    **dict.fromkeys(("i'm", "im", "we're"), "you're"),
    "i've": "you've",
    "i'll": "you'll",
    "i'd": "you'd",
    "mine": "yours",
    "myself": "yourself",
    "am": "are",
    "was": "were",
}


def tidy(text: str) -> str:
    """Undo habits of typing and tokenising that a reader overlooks and a language model does not."""
    text = " ".join(plain_text(text.encode(errors="replace").decode()).split())
    text = re.sub(r" ?' ?(?=(?:s|t|m|d|re|ve|ll)\b)", "'", text)
    text = re.sub(r" (?=[.,!?;])", "", text)
    text = re.sub(r"\bi\b", "I", text)
    return text[:1].upper() + text[1:]


def words(text: str) -> list[str]:
    """The words of a tidied text, in lower case."""
    return _WORD.findall(text.lower())


def sentences(text: str) -> list[str]:
    """The sentences of a tidied text."""
    return _SENTENCE_BREAK.split(text)


def split_closing(text: str) -> tuple[str, str]:
    """The text up to its last word, and the marks after that. A text without words is left whole."""
    closing = _CLOSING.match(text[::-1])
    end = len(text) - (closing.end() if closing else 0) or len(text)
    return text[:end], text[end:]


def repetition(said: Sequence[str]) -> float:
    """The share of words that repeat a nearby word or complete a trigram used before."""
    seen: set[tuple[str, ...]] = set()
    repeats = 0
    for at, word in enumerate(said):
        trigram = tuple(said[max(0, at - 2) : at + 1])
        repeats += trigram in seen or word in said[max(0, at - NEARBY_WORDS) : at]
        seen.add(trigram)
    return repeats / max(1, len(said))


def clutter(text: str) -> float:
    """The share of characters that are marks, beyond the first few, or overrun the length of any word."""
    if not any(character.isalnum() for character in text):
        return 1.0
    marks = sum(not (character.isalnum() or character.isspace()) for character in text)
    overrun = sum(max(0, len(word) - LONGEST_WORD) for word in words(text))
    return (max(0, marks - FREE_MARKS) + overrun) / len(text)


def copying(said: Sequence[str], sources: Sequence[Sequence[str]]) -> float:
    """The share of words that lie in a trigram of a source, whichever person they are put in."""
    said = _personless(said)
    sources = [_personless(source) for source in sources]
    if said in sources:
        return 1.0
    known = {trigram for source in sources for trigram in _trigrams(source)}
    copied = {at + step for at, trigram in enumerate(_trigrams(said)) if trigram in known for step in range(3)}
    return len(copied) / max(1, len(said))


def unborrowed(text: str, sources: Sequence[str]) -> str:
    """A tidied text without the telling words that it shares with its sources, in any inflection."""
    borrowed = {_stem(word) for source in sources for word in words(source)} - {None}
    return " ".join(_WORD.sub(lambda word: "" if _stem(word[0].lower()) in borrowed else word[0], text).split())


@lru_cache(maxsize=2**16)
def _stem(word: str) -> str | None:
    """None for a word that tells nothing of the topic."""
    word = word.removesuffix("'s")
    return None if word in ENGLISH_STOP_WORDS or "'" in word or len(word) <= 2 else str(PorterStemmer().stem(word))


def _personless(said: Sequence[str]) -> list[str]:
    return [_PERSONLESS.get(word, word) for word in said]


def _trigrams(said: Sequence[str]) -> list[tuple[str, str, str]]:
    return list(zip(said, said[1:], said[2:], strict=False))
