"""DQN (straQ*, Wang et al., 2025): ToSCA's planner alone, over a frozen responder on any back end."""

from harness import Context, Reply, Turn, method
from harness.methods._prompts import SHORT_HISTORY, ReadsRecent
from harness.methods.tosca import PLANNER, plan, q_values, respond


@method("dqn", options=ReadsRecent, roles={"planner": PLANNER}, trainer="dqn", presets=SHORT_HISTORY, values=q_values)
async def dqn(turn: Turn, ctx: Context) -> Reply:
    """A DQN planner chooses the strategy, and a frozen model writes the reply."""
    return await respond(turn, ctx, await plan(turn, ctx))
