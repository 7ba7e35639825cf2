"""ECoT-SFT: ECoT, fine-tuned on the corpus's labels. The corpora give no causes, so it learns to write none."""

from harness import Context, Example, Reply, Turn, method
from harness.methods import ecot
from harness.methods._lessons import gold_emotion, lacks_strategy
from harness.methods._prompts import SHORT_REASONING, TRAINED_RESPONDER, InfersEmotion, Reasons
from harness.rl import Lesson


class EcotSftOptions(Reasons, InfersEmotion):
    def prompted(self) -> ecot.EcotOptions:
        return ecot.EcotOptions(**self.model_dump())


def lessons(example: Example, turn: Turn, options: EcotSftOptions) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    form = ecot.form(turn, options.prompted(), cause=False)
    answer = form.write(emotion=gold_emotion(example), strategy=example.strategy, response=example.reference)
    return [Lesson(form.ask(ecot.prompt(turn, options.prompted())), answer, form.opening)]


@method("ecot-sft", options=EcotSftOptions, roles=TRAINED_RESPONDER, trainer="ecot-sft", presets=SHORT_REASONING)
async def ecot_sft(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model gives the user's emotion, a strategy, then the reply."""
    options = ctx.options.prompted()
    prompt, form = ecot.prompt(turn, options), ecot.form(turn, options, cause=False)
    return ecot.as_reply(await ctx.fill(prompt, form, max_tokens=options.reasoning_tokens, lenient=True), turn, ctx)
