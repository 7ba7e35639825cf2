"""ArCHer (Zhou et al., 2024). Its high level is a critic that only training uses, so it answers as SFT does."""

from harness import Context, Reply, Turn, method
from harness.methods._prompts import TRAINED_RESPONDER
from harness.methods.sft import SftOptions, sft

QUICK = {"method.request": False, "method.history": 1}


@method("archer", options=SftOptions, roles=TRAINED_RESPONDER, trainer="archer", presets={"profile=quick": QUICK})
async def archer(turn: Turn, ctx: Context) -> Reply:
    """An SFT model, trained further against an utterance-level critic, names a strategy and replies."""
    return await sft(turn, ctx)
