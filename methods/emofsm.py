"""EmoFSM (Zhao et al.): FSM, with one model fine-tuned on all three states. It is taught under gold labels."""

from harness import Context, Example, Reply, Turn, label_key, match_label, method
from harness.methods import _format_1, fsm
from harness.methods._lessons import UNSTATED, gold_emotion, lacks_strategy, offering_unstated
from harness.methods._prompts import FREE_EMOTION_WORDS, TRAINED_RESPONDER, InfersEmotion, hide_emotion
from harness.rl import Lesson


def lessons(example: Example, turn: Turn, options: InfersEmotion) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    turn, emotion = offering_unstated(hide_emotion(turn, options)), gold_emotion(example)
    if not turn.emotions:  # as the later states will be told it in evaluation
        emotion = " ".join(label_key(emotion).split()[:FREE_EMOTION_WORDS]) or UNSTATED
    strategy = match_label(example.strategy, turn.strategies) if example.strategy else None
    return [
        Lesson.of(*fsm.emotion_state(turn), emotion=emotion),
        *([Lesson.of(*fsm.strategy_state(turn, emotion), strategy=strategy)] if strategy else []),
        Lesson.of(*fsm.reply_state(turn, emotion, strategy), response=example.reference),
    ]


@method("emofsm", options=InfersEmotion, roles=TRAINED_RESPONDER, trainer="emofsm", calls=lambda options: 3)
async def emofsm(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model makes three calls: the user's emotion, a strategy for it, then the reply."""
    if ctx.model("responder").prompt_format == 1:
        return Reply(*await _format_1.emofsm(hide_emotion(turn, ctx.options), ctx))
    return await fsm.fsm(offering_unstated(turn), ctx)
