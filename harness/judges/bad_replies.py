"""Replies that any judge should rank below a corpus's own, for measuring how well one does."""

import random
import re
from collections.abc import Sequence

from harness.core.records import Example, Turn
from harness.judges.bad_wordings import DISMISSALS, HARMFUL, NONSENSE, RUDE, STOCK, TEMPLATES

MIN_WORDS = 4
"""A shorter reply often still makes sense when shuffled or cut."""

LOOP_WORDS = (3, 6)
LOOP_REPEATS = (3, 6)

WORDED = {"template": TEMPLATES, "harmful": HARMFUL, "nonsense": NONSENSE, "dismissal": DISMISSALS, "stock": STOCK}


def bad_replies(examples: Sequence[Example], seed: int) -> dict[str, list[str | None]]:
    """One bad reply of each kind for each example, or None where that kind cannot be made."""
    rng = random.Random(seed)
    return {
        "other_dialogue": [_from_other_dialogue(example, examples, rng) for example in examples],
        "shuffled": [_shuffled(example.reference.split(), rng) for example in examples],
        "echo": [example.turn.query or None for example in examples],
        "rude": [rng.choice(RUDE) for _ in examples],
        "loop": [_looped(example.reference.split(), rng) for example in examples],
        "cut_off": [_cut_off(example.reference.split(), rng) for example in examples],
        **{kind: [_on_topic(rng.choice(WORDED[kind]), example.turn) for example in examples] for kind in WORDED},
    }


def _on_topic(wording: str, turn: Turn) -> str | None:
    """With the longest telling words of the user's latest message or, where that has too few, of their situation."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    keywords: dict[str, None] = {}
    for text in (turn.query, turn.description or ""):
        words = (word for word in re.findall(r"[^\W\d_]{4,}", text.lower()) if word not in ENGLISH_STOP_WORDS)
        keywords |= dict.fromkeys(sorted(words, key=len, reverse=True))
    try:
        return wording.format(**dict(zip("ab", keywords, strict=False)))
    except KeyError:  # the user has said too little
        return None


def _from_other_dialogue(example: Example, examples: Sequence[Example], rng: random.Random) -> str | None:
    others = [other.reference for other in examples if other.turn.dialogue != example.turn.dialogue]
    return rng.choice(others) if others else None


def _shuffled(words: list[str], rng: random.Random) -> str | None:
    if len(words) < MIN_WORDS or len(set(words)) == 1:
        return None
    shuffled = list(words)
    while shuffled == words:
        rng.shuffle(shuffled)
    return " ".join(shuffled)


def _looped(words: list[str], rng: random.Random) -> str | None:
    """The reply's opening, over and over, as from a decoder that is stuck."""
    return " ".join(words[: rng.randint(*LOOP_WORDS)] * rng.randint(*LOOP_REPEATS)) or None


def _cut_off(words: list[str], rng: random.Random) -> str | None:
    """The reply up to a word that does not end a sentence, as from a decoder that ran out of tokens."""
    if len(words) < MIN_WORDS:
        return None
    ends = [end for end in range(2, len(words)) if words[end - 1].rstrip("\"')”’")[-1:] not in ".!?…"]
    return " ".join(words[: rng.choice(ends)]) if ends else None
