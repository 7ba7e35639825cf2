"""What a supervised method is taught. Each builds its lessons with the prompts that it answers by."""

from dataclasses import replace

from harness import Example, Label, Turn, match_label

UNSTATED = Label("unstated")


def lacks_strategy(example: Example) -> bool:
    return bool(example.turn.strategies) and not example.strategy


def offering_unstated(turn: Turn) -> Turn:
    """A model may be taught to say `unstated`, so its form must allow that."""
    return replace(turn, emotions=(*turn.emotions, UNSTATED)) if turn.emotions else turn


def gold_emotion(example: Example) -> str:
    """The user's emotion as the task lists it. It is read from the example, since a method may not be shown it."""
    turn = example.turn
    return (match_label(turn.emotion, turn.emotions) if turn.emotion and turn.emotions else turn.emotion) or UNSTATED
