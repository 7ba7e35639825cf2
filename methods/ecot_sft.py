"""ECoT-SFT: ECoT, fine-tuned on the corpus's labels. The corpora give no causes, so it learns to write none."""

from harness import Context, Example, Reply, Turn, method
from harness.methods import ecot
from harness.methods._lessons import gold_emotion, lacks_strategy
from harness.methods._prompts import SHORT_REASONING, TRAINED_RESPONDER, InfersEmotion, Reasons
from harness.rl import Lesson

PREFILL = "User's emotion:"


class EcotSftOptions(Reasons, InfersEmotion):
    def prompted(self) -> ecot.EcotOptions:
        return ecot.EcotOptions(**self.model_dump())


def lessons(example: Example, turn: Turn, options: EcotSftOptions) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    strategy = f"Strategy name: {example.strategy}\n" if turn.strategies else ""
    answer = f'{PREFILL} {gold_emotion(example)}\n{strategy}Response: "{example.reference}"'
    return [Lesson(ecot.prompt(turn, options.prompted()), answer, PREFILL)]


@method("ecot-sft", options=EcotSftOptions, roles=TRAINED_RESPONDER, trainer="ecot-sft", presets=SHORT_REASONING)
async def ecot_sft(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model gives the user's emotion, a strategy, then the reply."""
    return await ecot.think(turn, ctx, ctx.options.prompted())
