"""What a supervised method is taught. Each builds its lessons with the prompts that it answers by."""

from harness import Example, match_label

UNSTATED = "unstated"


def lacks_strategy(example: Example) -> bool:
    return bool(example.turn.strategies) and not example.strategy


def gold_emotion(example: Example) -> str:
    """The user's emotion as the task lists it. It is read from the example, since a method may not be shown it."""
    turn = example.turn
    return str(match_label(turn.emotion, turn.emotions) or turn.emotion) if turn.emotion else UNSTATED
