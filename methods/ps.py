"""Plan-and-Solve (Wang et al., 2023): one completion understands the problem, plans, and carries the plan out.

The original decodes greedily. We keep the run's settings, so that methods stay comparable.
"""

from harness import Context, Message, Reply, Turn, method
from harness.methods._fields import marked_response, only_response
from harness.methods._prompts import SHORT_REASONING, Reasons, chat

REQUEST = """Think before you reply. Answer in exactly 4 lines.
Line 1: "Need:" and what I need.
Line 2: "Plan:" and two short numbered steps.
Line 3: "Execution:" and how you carry them out.
Line 4: "Response:" and your reply to me."""
EXTRACT = "Now write only your reply to me, without the plan."


@method("ps", options=Reasons, presets=SHORT_REASONING)
async def plan_and_solve(turn: Turn, ctx: Context) -> Reply:
    """One call that finds the user's need, plans, and ends with the reply."""
    prompt = chat(turn, REQUEST)
    solved = await ctx.generate(prompt, max_tokens=ctx.options.reasoning_tokens, prefill="Need:")
    if response := marked_response(solved.text, turn):
        return Reply(response)
    ctx.flag("no_response_marker")
    again = [*prompt, Message(role="assistant", content=solved.text), Message(role="user", content=EXTRACT)]
    return Reply(only_response((await ctx.generate(again, prefill="Response:")).text, turn))
