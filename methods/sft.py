"""SFT: Direct, fine-tuned on the corpus's strategies and replies."""

from harness import Context, Example, Message, Reply, Turn, method, option
from harness.methods import direct
from harness.methods._lessons import lacks_strategy
from harness.methods._prompts import TRAINED_RESPONDER, ReadsRecent, chat, offer_strategies, recent
from harness.rl import Lesson


class SftOptions(ReadsRecent):
    request: bool = option(True, "End with Direct's request for the form. Without it, turns share far more tokens.")


def prompt(turn: Turn, options: SftOptions) -> list[Message]:
    turn = recent(turn, options)
    return direct.prompt(turn, {}) if options.request else chat(turn, instructions=offer_strategies(turn))


def lessons(example: Example, turn: Turn, options: SftOptions) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    if not turn.strategies:
        return [Lesson(prompt(turn, options), example.reference)]
    return [Lesson(prompt(turn, options), direct.spelled(Reply(example.reference, example.strategy)), direct.PREFILL)]


@method(
    "sft",
    options=SftOptions,
    roles=TRAINED_RESPONDER,
    trainer="sft",
    presets={"profile=quick": {"method.request": False}},
)
async def sft(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model names a strategy and writes the reply."""
    return await direct.answer(turn, ctx, prompt(turn, ctx.options))
