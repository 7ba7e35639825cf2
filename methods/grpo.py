"""GRPO (Shao et al., 2024): PPO's responder and prompt, trained without a critic."""

from harness import Context, Reply, Turn, method
from harness.methods._prompts import SHORT_HISTORY, TRAINED_RESPONDER, ReadsRecent
from harness.methods.tosca import respond


@method("grpo", options=ReadsRecent, roles=TRAINED_RESPONDER, trainer="grpo", presets=SHORT_HISTORY)
async def grpo(turn: Turn, ctx: Context) -> Reply:
    """A responder trained to give the better replies of each group that it samples."""
    return await respond(turn, ctx, None)
