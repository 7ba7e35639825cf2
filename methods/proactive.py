"""Proactive prompting (Deng et al., 2023), as PPDPP runs it: one call chooses an act, and a second speaks under it."""

from harness import Context, Form, Message, Reply, Turn, method
from harness.methods._planning import act_field, require_acts, speak_under
from harness.methods._prompts import aside, offer_strategies, shuffle_strategies

CHOOSE = "Choose the strategy for your next message that best serves your goal."


def choice_prompt(turn: Turn) -> list[Message]:
    """It offers the strategies in the turn's order. GDP-Zero samples its prior under it too."""
    return aside(turn, instructions=f"{offer_strategies(turn)} {CHOOSE}")


@method("proactive", setup=require_acts)
async def proactive(turn: Turn, ctx: Context) -> Reply:
    """One call that chooses a strategy for the goal, then one that replies under it."""
    chosen = await ctx.fill(choice_prompt(shuffle_strategies(turn)), Form(strategy=act_field(turn)).up_front())
    return await speak_under(chosen.strategy, turn, ctx)
