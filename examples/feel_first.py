"""harness run --plugin examples/feel_first.py --method feel-first --task sample"""

from harness import Context, Reply, Speech, Text, Turn, method


@method("feel-first")
async def feel_first(turn: Turn, ctx: Context) -> Reply:
    """Name the user's feeling, then answer it."""
    named = await ctx.fill(turn.messages(turn.persona, "Name my feeling."), feeling=Text(words=5))
    prompt = turn.messages(turn.persona, f"My feeling: {named.feeling}\nReply to me.")
    return Reply((await ctx.fill(prompt, response=Speech())).response)
