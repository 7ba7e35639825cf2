"""SFT: Direct, fine-tuned on the corpus's strategies and replies."""

from harness import Context, Example, Form, Message, Reply, Turn, method, option
from harness.methods import _format_1, direct
from harness.methods._lessons import lacks_strategy
from harness.methods._prompts import TRAINED_RESPONDER, ReadsRecent, chat, offer_strategies, recent
from harness.rl import Lesson


class SftOptions(ReadsRecent):
    request: bool = option(True, "Ask for the form as Direct does. Without that, the prompt is shorter.")


def question(turn: Turn, options: SftOptions, prompt_format: int = 2) -> tuple[list[Message], Form]:
    """The prompt and the form, in training and in evaluation alike."""
    turn = recent(turn, options)
    if prompt_format == 1:
        return _format_1.sft(turn, options.request)
    if options.request:
        return direct.prompt(turn), direct.form(turn)
    return chat(turn, instructions=offer_strategies(turn)), direct.form(turn).unworded()


def lessons(example: Example, turn: Turn, options: SftOptions) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    return [Lesson.of(*question(turn, options), strategy=example.strategy, response=example.reference)]


@method(
    "sft",
    options=SftOptions,
    roles=TRAINED_RESPONDER,
    trainer="sft",
    presets={"profile=quick": {"method.request": False}},
)
async def sft(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model names a strategy and writes the reply."""
    if ctx.model("responder").prompt_format == 1:
        return direct.as_reply(await _format_1.fill(turn, ctx, *question(turn, ctx.options, prompt_format=1)))
    return direct.as_reply(await ctx.fill(*question(turn, ctx.options)))
