"""What a supervised method is taught. Each builds its lessons with the prompts that it answers by."""

from dataclasses import dataclass

from harness import Example, Message, match_label

UNSTATED = "unstated"


@dataclass(frozen=True)
class Lesson:
    prompt: list[Message]
    answer: str
    prefill: str = ""
    """The start of the answer, which evaluation may supply."""
    ends: bool = True
    """False for an answer that was cut off, after which the model should not learn to stop."""


def lacks_strategy(example: Example) -> bool:
    return bool(example.turn.strategies) and not example.strategy


def gold_emotion(example: Example) -> str:
    """The user's emotion as the task lists it. It is read from the example, since a method may not be shown it."""
    turn = example.turn
    return str(match_label(turn.emotion, turn.emotions) or turn.emotion) if turn.emotion else UNSTATED
