"""Dialogue Action Tokens (Li et al., 2024): a small network steers a frozen model through two input embeddings."""

from typing import TYPE_CHECKING

from harness import Context, Reply, Role, Setup, Speech, Turn, method
from harness.methods._prompts import SHORT_HISTORY, ReadsRecent
from harness.methods.tosca import responder_prompt

if TYPE_CHECKING:
    from harness.methods._steering import Steering


async def load_steering(setup: Setup) -> "Steering | None":
    """A dry run has no checkpoint yet."""
    from harness.methods._steering import Steering

    return Steering.load(setup.checkpoint) if setup.checkpoint else None


@method(
    "dat",
    options=ReadsRecent,
    roles={"responder": Role("Writes the reply, and stays frozen.", needs=("generate", "steer", "weights"))},
    setup=load_steering,
    trainer="dat",
    presets=SHORT_HISTORY,
)
async def dat(turn: Turn, ctx: Context) -> Reply:
    """A TD3 policy reads the frozen model's state, and chooses a continuous prefix for it."""
    responder, prompt = ctx.model("responder"), responder_prompt(turn, None, ctx.options)
    state = await responder.state(prompt)
    if not ctx.shared:
        ctx.flag("unsteered")
    answer = await responder.fill(prompt, response=Speech(), prefix=ctx.shared.choose(state) if ctx.shared else ())
    return Reply(answer.response)
