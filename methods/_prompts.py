"""The wording that the built-in methods share, so that none is favoured by its framing.

Small models shaped it. They copy out a list that has a line per label, and lose track of who "me" is.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from harness import Form, Label, Message, Options, Role, Speech, Turn, option

LENGTH = "Keep each reply to {length}."
STRATEGIES = "Each of your messages follows one strategy. The strategies are {strategies}."
REMINDER = "Answer in the form."
FREE_EMOTION_WORDS = 3  # on a task that lists no emotions
CONTINUE = "(You spoke last, so go on from there.)"
# Under a heading and in quotation marks, a model that has just seen notes or a plan is less apt to go on with them.
RESPONSE = Form(response=Speech(heading="Response")).up_front()


class Reasons(Options):
    """For methods whose calls hold more than a reply."""

    reasoning_tokens: int = option(512, "The most tokens in a call that holds reasoning.", ge=1)


class InfersEmotion(Options):
    show_emotion: bool = option(False, "Show the corpus's emotion, though the first step then only copies it.")


class ReadsRecent(Options):
    history: int | None = option(None, "How many of the latest utterances the models read; by default all.", ge=1)


TRAINED_RESPONDER = {"responder": Role("Writes the reply, and is trained.", needs=("generate", "weights"))}
SHORT_HISTORY = {"profile=quick": {"method.history": 1}}
# A tiny model rambles to the limit, and the slowest turn sets the pace.
SHORT_REASONING = {"profile=quick": {"method.reasoning_tokens": 160}}


def chat(turn: Turn, request: str = "", instructions: str = "") -> list[Message]:
    """The fixed text, the history as real chat turns, then a request in the user's voice."""
    if request and turn.history and turn.history[-1].speaker == "agent":
        request = f"{CONTINUE}\n{request}"
    return turn.messages(f"{turn.persona} {LENGTH.format(length=turn.reply_length)}\n{instructions}".strip(), request)


def aside(turn: Turn, request: str = "", instructions: str = "") -> list[Message]:
    """`chat` for a form that stands up front. In brackets, the request is less often taken for the user's words."""
    return chat(turn, f"({request}{' ' * bool(request)}{REMINDER})", instructions)


def with_notes(prompt: Sequence[Message], notes: str) -> list[Message]:
    """Notes for this reply close the system message. After the dialogue, a small model would answer or recite them."""
    system, *dialogue = prompt
    return [Message(role="system", content=f"{system['content']}\n\n{notes}".strip()), *dialogue]


def defined(labels: Sequence[Label]) -> str:
    return "; ".join(f"{label} ({label.definition})" if label.definition else label for label in labels)


def shuffled(labels: Sequence[Label], turn: Turn) -> tuple[Label, ...]:
    """An untrained model favours the label that is defined first. A dialogue's turns share an order, and so tokens."""
    opening = [turn.description or "", *(said.text for said in turn.history[:1])]
    return tuple(random.Random(ascii(opening)).sample(list(labels), len(labels)))


def shuffle_strategies(turn: Turn) -> Turn:
    return replace(turn, strategies=shuffled(turn.strategies, turn))


def offer_strategies(turn: Turn) -> str:
    return STRATEGIES.format(strategies=defined(turn.strategies)) if turn.strategies else ""


def numbered(texts: Sequence[str]) -> str:
    return "\n".join(f"{number}. {' '.join(text.split())}" for number, text in enumerate(texts, 1))


def hide_emotion(turn: Turn, options: InfersEmotion) -> Turn:
    return turn if options.show_emotion else replace(turn, emotion=None)


def recent(turn: Turn, options: ReadsRecent) -> Turn:
    """Shorten the history, but never past the user's latest utterance."""
    if options.history is None:
        return turn
    query = max((at for at, said in enumerate(turn.history) if said.speaker == "user"), default=0)
    return replace(turn, omitted=max(turn.omitted, min(query, len(turn.history) - options.history)))
