"""FSM: the dialogue state machine of Zhao et al. (FiSMiness, later EmoFSM), prompted instead of fine-tuned.

A turn passes through the user's emotion, a strategy and the reply. The separate calls are our reading of the
machine of Wang et al. (2024), which the ToSCA paper cites. Its repair of malformed output is left to the form.
"""

from harness import INVALID, Context, Form, Label, Message, OneOf, Reply, Text, Turn, label_key, method
from harness.methods._prompts import (
    FREE_EMOTION_WORDS,
    RESPONSE,
    InfersEmotion,
    aside,
    chat,
    defined,
    hide_emotion,
    offer_strategies,
    shuffle_strategies,
    with_notes,
)

NAME_EMOTION = "Which emotion does the user feel?"
NAME_STRATEGY = "Which strategy suits your next message?"
FEELING = "The user feels {emotion}. "
FOLLOW = "Your next message follows the strategy {strategy}."

State = tuple[list[Message], Form]


@method("fsm", options=InfersEmotion, calls=lambda options: 3)
async def fsm(turn: Turn, ctx: Context) -> Reply:
    """Three calls: the user's emotion, a strategy for it, then the reply."""
    turn = hide_emotion(turn, ctx.options)
    emotion = (await ctx.fill(*emotion_state(turn))).emotion
    emotion = emotion if turn.emotions else label_key(emotion) or INVALID
    strategy = (await ctx.fill(*strategy_state(turn, emotion))).strategy if turn.strategies else None
    return Reply((await ctx.fill(*reply_state(turn, emotion, strategy))).response, strategy, emotion)


def emotion_state(turn: Turn) -> State:
    return chat(turn, NAME_EMOTION), Form(emotion=OneOf(turn.emotions) if turn.emotions else Text(FREE_EMOTION_WORDS))


def strategy_state(turn: Turn, emotion: str) -> State:
    offer = offer_strategies(shuffle_strategies(turn))
    return chat(turn, _feeling(emotion) + NAME_STRATEGY, offer), Form(strategy=OneOf(turn.strategies))


def reply_state(turn: Turn, emotion: str, strategy: str | None) -> State:
    """The machine goes on without a label that it could not read."""
    follow = FOLLOW.format(strategy=defined([strategy])) if isinstance(strategy, Label) else ""
    return with_notes(aside(turn), _feeling(emotion) + follow), RESPONSE


def _feeling(emotion: str) -> str:
    return "" if emotion == INVALID else FEELING.format(emotion=emotion)
