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
    states = [fsm.emotion_state(turn), *([fsm.strategy_state(turn, emotion)] if strategy else [])]
    values = {"emotion": emotion, "strategy": strategy, "response": example.reference}
    return [
        Lesson(form.ask(prompt), form.write(**values), form.opening)
        for prompt, form in [*states, fsm.reply_state(turn, emotion, strategy)]
    ]


@method("emofsm", options=InfersEmotion, roles=TRAINED_RESPONDER, trainer="emofsm", calls=lambda options: 3)
async def emofsm(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model makes three calls: the user's emotion, a strategy for it, then the reply."""
    return await fsm.fsm(turn, ctx)
