"""CoCT distillation: CoCT, on a model that was fine-tuned on a teacher's tagged replies."""

from harness import Context, Reply, Turn, method
from harness.methods import _format_1
from harness.methods._prompts import TRAINED_RESPONDER
from harness.methods.coct import SCORERS, CoctOptions, as_reply, coct, offered


@method("coct-distill", options=CoctOptions, roles=TRAINED_RESPONDER, trainer="coct-distill", scorers=SCORERS)
async def coct_distill(turn: Turn, ctx: Context) -> Reply:
    """A student writes tagged replies, as its teacher did."""
    if ctx.model("responder").prompt_format == 1:
        lists = offered(turn, ctx.options)
        return as_reply((await _format_1.coct_distill(turn, ctx, lists, ctx.options.delimiter)).response, lists)
    return await coct(turn, ctx)
