"""harness run --plugin examples/feel_first.py --method feel-first --task sample"""

from harness import Context, Reply, Turn, method


@method("feel-first")
async def feel_first(turn: Turn, ctx: Context) -> Reply:
    """Name the user's feeling, then answer it."""
    feeling = await ctx.generate(f"{turn.transcript()}\n\nName the user's feeling.")
    answer = await ctx.generate(f"{turn.transcript()}\n\nThe user feels {feeling.text}. Reply.")
    return Reply(answer.text)
