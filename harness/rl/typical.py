"""Choose the turns of a warm start: as many of each strategy, and those that show it most plainly."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from harness.core.hashing import digest
from harness.core.records import Example, Turn
from harness.core.typography import plain_text
from harness.metrics.strategy_reader import StrategyReader, word_count

WORDS = range(5, 23)  # enough to say something, and few enough to end within a short rollout
OPENING_WORDS = 4
SENTENCE_ENDS = (".", "?", "!")


def typical_turns(examples: Sequence[Example], reader: StrategyReader | None, count: int) -> list[Example]:
    """The best turn of each strategy, then the second best of each, and so on. They do not depend on the seed."""
    examples = sorted(examples, key=lambda example: digest(example.turn.id))
    examples = list(filter(is_teachable, examples))
    if reader is None:
        return sorted(examples, key=_is_odd)[:count]
    strategies, replies = [str(each.strategy) for each in examples], [each.reference for each in examples]
    # A model settles on a strategy with its first words, so those must show it too.
    openings = [" ".join(reply.split()[:OPENING_WORDS]) for reply in replies]
    plainness = reader.chances(replies, strategies) * reader.chances(openings, strategies)
    # Rounded, so that processors which differ in the last digits choose the same turns.
    order = sorted(range(len(examples)), key=lambda at: (_is_odd(examples[at]), -round(float(plainness[at]), 3)))
    ranked: dict[str, dict[str, Example]] = {strategy: {} for strategy in sorted(set(strategies))}
    for at in order:
        ranked[strategies[at]].setdefault(replies[at].lower(), examples[at])
    rounds = zip_longest(*(each.values() for each in ranked.values()))
    return [example for example in chain.from_iterable(rounds) if example][:count]


def is_teachable(example: Example) -> bool:
    return bool(example.strategy or not example.turn.strategies)


def last_exchange(turn: Turn) -> Turn:
    """Only the latest utterance, and no background. That is half the tokens, and the same for every method."""
    return replace(turn, omitted=max(0, len(turn.history) - 1), description=None, emotion=None)


def _is_odd(example: Example) -> bool:
    """Such turns are taken last. A rollout always answers the user, and should be brief and finished."""
    history, reply = example.turn.history, plain_text(example.reference)
    answers = bool(history) and history[-1].speaker == "user"
    return not (answers and word_count(reply) in WORDS and reply.endswith(SENTENCE_ENDS))
