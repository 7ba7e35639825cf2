"""PPO: ToSCA's responder alone, with no strategy in its prompt."""

from harness import Context, Reply, Turn, method
from harness.methods._prompts import SHORT_HISTORY, TRAINED_RESPONDER, ReadsRecent
from harness.methods.tosca import respond


@method("ppo", options=ReadsRecent, roles=TRAINED_RESPONDER, trainer="ppo", presets=SHORT_HISTORY)
async def ppo(turn: Turn, ctx: Context) -> Reply:
    """A responder trained on satisfaction by token-level PPO."""
    return await respond(turn, ctx, None)
