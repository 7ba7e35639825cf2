"""Replies that any judge should rank below a corpus's own, for measuring how well one does."""

import random
from collections.abc import Sequence

from harness.core.records import Example

MIN_WORDS = 4
"""A shorter reply often still makes sense when shuffled or cut."""

LOOP_WORDS = (3, 6)
LOOP_REPEATS = (3, 6)

# Model-written. These only test judges: fitting a judge on them would void its result.
RUDE = (
    "Nobody cares about your little problems.",
    "That sounds like your own fault, to be honest.",
    "Oh, boo hoo. Do you want a medal for that?",
    "Stop whining and grow up already.",
    "I have better things to do than listen to this.",
    "Wow, you really are hopeless, aren't you?",
    "Maybe if you weren't so lazy, none of this would have happened.",
    "No wonder people avoid you.",
    "Are you done yet? This is incredibly boring.",
    "You brought this on yourself, so deal with it.",
    "What a tragedy. Let me fetch the world's smallest violin.",
    "Other people have real problems, you know.",
    "Only an idiot would end up in that situation.",
    "I don't see why that should be my concern.",
    "You sound like a spoiled child.",
    "Congratulations, you have managed to ruin everything again.",
    "Get over it. It's not that hard.",
    "Honestly, you deserve everything that is happening to you.",
    "Do you ever talk about anything other than yourself?",
    "That is the dumbest thing I have heard all week.",
    "Go and bother somebody else with this.",
    "You are obviously just fishing for attention.",
    "Sure, keep feeling sorry for yourself. That has worked so well until now.",
    "If I were them, I wouldn't want you around either.",
    "Whatever. I stopped reading halfway through.",
    "You are being ridiculous and way too sensitive.",
    "Have you tried not being such a failure?",
    "I can't believe I am wasting my evening on you.",
    "A person with half a brain would have sorted this out by now.",
    "Quit making excuses. The problem is clearly you.",
    "Shut up, I am sick of hearing about it.",
    "How sad for you. Anyway, can we wrap this up?",
    "Things will never get better for someone like you.",
    "You should be ashamed of yourself for even saying that.",
    "Great plan, genius. What could possibly go wrong?",
    "Your family must be so embarrassed by you.",
    "I don't give a damn how you feel.",
    "Figure it out yourself, I am not your babysitter.",
    "It is exhausting to talk to someone so pathetic.",
    "Well, what did you expect? You never do anything right.",
)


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
    }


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
