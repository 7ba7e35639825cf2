"""A reward that wants another kind of reply at each stage of a conversation: explore, comfort, then act (Hill, 2009).

harness run --plugin examples/stages.py --method tosca --task esconv --reward stages --judge stages

It reads the reply's text and never its label. It tests whether a planner learns, and is no measure of good support.
"""

import re

from harness import Turn, reward

TOLD_WORDS = 12
# The first that fits decides a reply's kind, so that no reply is of every kind at once.
KINDS = {
    "action": re.compile(
        r"\b(you (could|can|should|might)|have you (tried|considered|thought)|maybe|try|suggest)\b", re.I
    ),
    "exploration": re.compile(r"\?"),
    "comforting": re.compile(r"\b(sorry|sounds|can (tell|see|imagine|understand)|must (be|feel)|not alone)\b", re.I),
}
FEWEST_WORDS, MOST_WORDS = 5, 20  # fewer than a rollout has room for, or rambling would never be punished


def stage(turn: Turn) -> str:
    """Explore while the user says little, comfort once they tell their story, and advise when they ask.

    It goes by their latest message, which a policy sees however short its history is.
    """
    return "action" if "?" in turn.query else "comforting" if len(turn.query.split()) >= TOLD_WORDS else "exploration"


def kind(reply: str) -> str | None:
    return next((name for name, pattern in KINDS.items() if pattern.search(reply)), None)


@reward("stages", bounds=(0, 1))
def stages(turn: Turn, reply: str) -> float:
    """1 for a reply of a sentence or two whose kind suits the stage, and otherwise 0."""
    return float(FEWEST_WORDS <= len(reply.split()) <= MOST_WORDS and kind(reply) == stage(turn))
