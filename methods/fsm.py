"""FSM: the dialogue state machine of Zhao et al. (FiSMiness, later EmoFSM), prompted instead of fine-tuned.

A turn passes through the user's emotion, a strategy and the reply. The separate calls, and the repair of
an unreadable label, are our reading of the machine of Wang et al. (2024), which the ToSCA paper cites.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness import INVALID, Context, Label, Message, Reply, Turn, label_key, method
from harness.methods._fields import field, only_response, read_label
from harness.methods._prompts import RESPOND, InfersEmotion, chat, defined, hide_emotion, offer_strategies

NAME_EMOTION = "Which emotion does the user feel? {choose}"
NAME_STRATEGY = "{known}Which strategy suits your next message? {choose}"
CHOOSE = "Answer with exactly one of these and nothing else: {names}."
FREE = "Answer with one word."
REPAIR = 'You answered "{answer}", which is not allowed. {request}'
FEELING = "The user feels {emotion}. "
FOLLOW = "Your strategy is {strategy}. "
LABEL_TOKENS = 24
MAX_FREE_WORDS = 3


@dataclass(frozen=True)
class Question:
    """A state that ends in a label."""

    name: str
    request: str
    labels: Sequence[Label]
    instructions: str = ""

    def prompt(self, turn: Turn) -> list[Message]:
        return chat(turn, self.request, self.instructions)


@method("fsm", options=InfersEmotion, calls=lambda options: 3)
async def fsm(turn: Turn, ctx: Context) -> Reply:
    """Three calls: the user's emotion, a strategy for it, then the reply."""
    turn = hide_emotion(turn, ctx.options)
    emotion = await _choose(turn, ctx, emotion_question(turn))
    strategy = await _choose(turn, ctx, strategy_question(turn, emotion)) if turn.strategies else None
    completion = await ctx.generate(reply_prompt(turn, emotion, strategy))
    return Reply(
        only_response(completion.text, turn), (strategy or INVALID) if turn.strategies else None, emotion or INVALID
    )


def emotion_question(turn: Turn) -> Question:
    return Question("Emotion", NAME_EMOTION.format(choose=_offer(turn.emotions)), turn.emotions)


def strategy_question(turn: Turn, emotion: str | None) -> Question:
    request = NAME_STRATEGY.format(known=_feeling(emotion), choose=_offer(turn.strategies))
    return Question("Strategy", request, turn.strategies, offer_strategies(turn))


def reply_prompt(turn: Turn, emotion: str | None, strategy: Label | None) -> list[Message]:
    follow = FOLLOW.format(strategy=defined([strategy])) if strategy else ""
    return chat(turn, _feeling(emotion) + follow + RESPOND)


async def _choose(turn: Turn, ctx: Context, question: Question) -> Label | None:
    """One state. An unreadable label keeps the machine here for one more call."""
    asked, name = question, question.name
    for flag in ("repaired", "invalid"):
        text = (await ctx.generate(asked.prompt(turn), max_tokens=LABEL_TOKENS, prefill=f"{name}:")).text
        answer = field(text, name) or text.strip().partition("\n")[0]
        if label := read_label(answer, question.labels) if question.labels else _free_label(answer):
            return label
        ctx.flag(f"{flag}_{name.lower()}")
        asked = replace(question, request=REPAIR.format(answer=answer, request=question.request))
    return None


def _feeling(emotion: str | None) -> str:
    return FEELING.format(emotion=emotion) if emotion else ""


def _offer(labels: Sequence[Label]) -> str:
    return CHOOSE.format(names=", ".join(labels)) if labels else FREE


def _free_label(answer: str) -> Label | None:
    words = label_key(answer)
    return Label(words) if 0 < len(words.split()) <= MAX_FREE_WORDS else None
