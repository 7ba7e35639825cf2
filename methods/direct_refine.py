"""Direct-Refine (Kang et al., 2024): the model rewrites its own first reply, with no critique between.

The ToSCA paper mentions user feedback, which an offline test does not have. `single_call` follows the
CoCT paper, in which the revision happens inside one completion.
"""

import re

from harness import INVALID, Context, Reply, Turn, method, option
from harness.methods._fields import field, marked_response, read_label
from harness.methods._prompts import Reasons, chat, form, listed, offer_strategies
from harness.methods.direct import BY_EXAMPLE, DirectOptions, as_offered, revised, spelled, write

REVISE = "This is your draft:\n{draft}\n\nImprove it, so that it supports the user more."
BOTH = "{options}Draft your response to the user, then {pick}improve it so that it supports them more. {form}"


class DirectRefineOptions(DirectOptions, Reasons):
    single_call: bool = option(False, "Ask for the draft and the revision in one completion.")


@method("direct-refine", options=DirectRefineOptions, presets=BY_EXAMPLE)
async def direct_refine(turn: Turn, ctx: Context) -> Reply:
    """Direct, then one call that rewrites the reply to be more supportive."""
    if ctx.options.single_call:
        return await _in_one_call(as_offered(turn, ctx.options), ctx)
    draft = await write(turn, ctx)
    return revised(draft, await write(turn, ctx, REVISE.format(draft=spelled(draft))), ctx)


async def _in_one_call(turn: Turn, ctx: Context) -> Reply:
    pick, fields = ("pick one option and ", ["Strategy"]) if turn.strategies else ("", [])
    request = BOTH.format(options=listed(turn.strategies), pick=pick, form=form("Draft", *fields, "Response"))
    prompt = chat(turn, request, offer_strategies(turn))
    text = (await ctx.generate(prompt, max_tokens=ctx.options.reasoning_tokens, prefill="Draft:")).text
    strategy = (read_label(field(text, "strategy"), turn.strategies) or INVALID) if turn.strategies else None
    response = marked_response(text, turn)
    if not response:
        ctx.flag("kept_draft")
        response = marked_response(re.sub(r"(?i)\A\W*(?:draft\W*:)?", "Response:", text), turn)
    return Reply(response or "", strategy)
