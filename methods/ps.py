"""Plan-and-Solve (Wang et al., 2023): one completion understands the problem, plans, and carries the plan out.

The original decodes greedily. We keep the run's settings, so that methods stay comparable.
"""

from harness import Context, Message, Reply, Turn, method
from harness.methods._fields import marked_response, only_response
from harness.methods._prompts import RESPOND, SHORT_REASONING, Reasons, chat, form

REQUEST = (
    "Work out what the user needs from you, plan your message in two short numbered steps, carry them out, "
    f"and write your response to the user. {form('Need', 'Plan', 'Execution', 'Response')}"
)
EXTRACT = f"Leave out the plan. {RESPOND}"


@method("ps", options=Reasons, presets=SHORT_REASONING, calls=lambda options: 1)
async def plan_and_solve(turn: Turn, ctx: Context) -> Reply:
    """One call that finds the user's need, plans, and ends with the reply."""
    prompt = chat(turn, REQUEST)
    solved = await ctx.generate(prompt, max_tokens=ctx.options.reasoning_tokens, prefill="Need:")
    if response := marked_response(solved.text, turn):
        return Reply(response)
    ctx.flag("no_response_marker")
    again = [*prompt, Message(role="assistant", content=solved.text), Message(role="user", content=EXTRACT)]
    return Reply(only_response((await ctx.generate(again, prefill="Response:")).text, turn))
