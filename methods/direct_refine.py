"""Direct-Refine (Kang et al., 2024): the model rewrites its own first reply, with no critique between.

The ToSCA paper mentions user feedback, which an offline test does not have. `single_call` follows the
CoCT paper, in which the revision happens inside one completion.
"""

from harness import Context, OneOf, Reply, Speech, Turn, method, option
from harness.methods._prompts import Reasons, chat, offer_strategies, shuffle_strategies
from harness.methods.direct import DirectOptions, as_offered, final, revised, spelled, write

REVISE = "Your draft was {draft}. Say it better, so that it supports the user more."
BOTH = "Draft your response to the user, then improve it so that it supports them more."


class DirectRefineOptions(DirectOptions, Reasons):
    single_call: bool = option(False, "Ask for the draft and the revision in one completion.")


@method("direct-refine", options=DirectRefineOptions)
async def direct_refine(turn: Turn, ctx: Context) -> Reply:
    """Direct, then one call that rewrites the reply to be more supportive."""
    if ctx.options.single_call:
        return await _in_one_call(as_offered(turn, ctx.options), ctx)
    draft = await write(turn, ctx, lenient=True)
    revision = await write(turn, ctx, REVISE.format(draft=spelled(draft)), lenient=True)
    return final(revised(draft, revision, ctx), ctx)


async def _in_one_call(turn: Turn, ctx: Context) -> Reply:
    answer = await ctx.fill(
        chat(turn, BOTH, offer_strategies(shuffle_strategies(turn))),
        draft=Speech(),
        strategy=OneOf(turn.strategies),
        response=Speech(),
        max_tokens=ctx.options.reasoning_tokens,
        lenient=True,
    )
    reply = final(answer, ctx)
    if reply.response:
        return reply
    ctx.flag("kept_draft")
    return Reply(answer.draft, reply.strategy)
