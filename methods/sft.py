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
    return direct.prompt(turn) if options.request else chat(turn, instructions=offer_strategies(turn))


def lessons(example: Example, turn: Turn, options: SftOptions) -> list[Lesson]:
    if lacks_strategy(example):
        return []
    form = direct.form(turn)
    answer = form.write(strategy=example.strategy, response=example.reference)
    return [Lesson(form.ask(prompt(turn, options)), answer, form.opening)]


@method(
    "sft",
    options=SftOptions,
    roles=TRAINED_RESPONDER,
    trainer="sft",
    presets={"profile=quick": {"method.request": False}},
)
async def sft(turn: Turn, ctx: Context) -> Reply:
    """A fine-tuned model names a strategy and writes the reply."""
    return direct.as_reply(await ctx.fill(prompt(turn, ctx.options), direct.form(turn)))
