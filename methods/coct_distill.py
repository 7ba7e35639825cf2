"""CoCT distillation: CoCT, on a model that was fine-tuned on a teacher's tagged replies."""

from harness import Context, Reply, Turn, method
from harness.methods._prompts import TRAINED_RESPONDER
from harness.methods.coct import SCORERS, CoctOptions, coct


@method("coct-distill", options=CoctOptions, roles=TRAINED_RESPONDER, trainer="coct-distill", scorers=SCORERS)
async def coct_distill(turn: Turn, ctx: Context) -> Reply:
    """A student writes tagged replies, as its teacher did."""
    return await coct(turn, ctx)
