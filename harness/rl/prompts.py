"""How ToSCA, its baselines and their common warm start ask for a reply.

Checkpoints of every format were trained on this prompt, so it must not change.
"""

from harness.core.records import Label, Message, Turn

GUIDED = "Reply to me in {length}, and {definition} ({strategy})."
UNGUIDED = "Reply to me in {length}."
CONTINUE = "(You spoke last, so go on from there.)\n"


def reply_prompt(turn: Turn, strategy: Label | None) -> list[Message]:
    """The turn as a chat, and then a request for a reply under the strategy, if there is one."""
    length = turn.reply_length
    request = UNGUIDED.format(length=length)
    if strategy is not None:
        request = GUIDED.format(
            length=length, definition=strategy.definition or "follow this strategy", strategy=strategy
        )
    spoke_last = bool(turn.history) and turn.history[-1].speaker == "agent"
    system = f"{turn.persona} Keep each reply to {length}.".strip()
    return turn.messages(system, CONTINUE * spoke_last + request)
