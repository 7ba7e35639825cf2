"""The floor that shows how much overlap comes from staying on topic."""

from harness import Context, Reply, Turn, method


@method("previous", floor=True)
async def previous(turn: Turn, ctx: Context) -> Reply:
    """The agent's last utterance again."""
    for said in reversed(turn.history):
        if said.speaker == "agent":
            return Reply(said.text)
    ctx.flag("no_previous_turn")
    return Reply("Hello.")
