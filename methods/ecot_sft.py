"""ECoT-SFT: ECoT, fine-tuned on the corpus's labels. The corpora give no causes, so it learns to write none."""

from harness import Context, Example, Form, Message, Reply, Turn, method
from harness.methods import _format_1, ecot
from harness.methods._lessons import gold_emotion, lacks_strategy, offering_unstated
from harness.methods._prompts import SHORT_REASONING, TRAINED_RESPONDER, InfersEmotion, Reasons, hide_emotion
from harness.rl import Lesson


class EcotSftOptions(Reasons, InfersEmotion):
    def prompted(self) -> ecot.EcotOptions:
        return ecot.EcotOptions(**self.model_dump())


def question(turn: Turn, options: EcotSftOptions) -> tuple[list[Message], Form]:
    turn = offering_unstated(turn)
    return ecot.prompt(turn, options.prompted()), ecot.form(turn, options.prompted(), cause=False)


def lessons(example: Example, turn: Turn, options: EcotSftOptions) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    gold = {"emotion": gold_emotion(example), "strategy": example.strategy, "response": example.reference}
    return [Lesson.of(*question(turn, options), **gold)]


@method("ecot-sft", options=EcotSftOptions, roles=TRAINED_RESPONDER, trainer="ecot-sft", presets=SHORT_REASONING)
async def ecot_sft(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model gives the user's emotion, a strategy, then the reply."""
    options = ctx.options
    if ctx.model("responder").prompt_format == 1:
        answer = await _format_1.ecot_sft(hide_emotion(turn, options), ctx, options.reasoning_tokens)
    else:
        answer = await ctx.fill(*question(turn, options), max_tokens=options.reasoning_tokens, lenient=True)
    return ecot.as_reply(answer, turn, ctx)
