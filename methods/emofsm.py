"""EmoFSM (Zhao et al.): FSM, with one model fine-tuned on all three states. It is taught under gold labels."""

from harness import Context, Example, Reply, Turn, match_label, method
from harness.methods import fsm
from harness.methods._lessons import gold_emotion, lacks_strategy
from harness.methods._prompts import TRAINED_RESPONDER, InfersEmotion, hide_emotion
from harness.rl import Lesson


def lessons(example: Example, turn: Turn, options: InfersEmotion) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    turn, emotion = hide_emotion(turn, options), gold_emotion(example)
    strategy = match_label(example.strategy, turn.strategies) if example.strategy else None
    answers = [(fsm.emotion_question(turn), emotion)]
    answers += [(fsm.strategy_question(turn, emotion), strategy)] if strategy else []
    return [
        *(Lesson(asked.prompt(turn), f"{asked.name}: {label}", f"{asked.name}:") for asked, label in answers),
        Lesson(fsm.reply_prompt(turn, emotion, strategy), example.reference),
    ]


@method("emofsm", options=InfersEmotion, roles=TRAINED_RESPONDER, trainer="emofsm", calls=lambda options: 3)
async def emofsm(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model makes three calls: the user's emotion, a strategy for it, then the reply."""
    return await fsm.fsm(turn, ctx)
