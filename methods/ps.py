"""Plan-and-Solve (Wang et al., 2023): one completion understands the problem, plans, and carries the plan out.

The original decodes greedily. We keep the run's settings, so that methods stay comparable.
"""

from harness import Context, Form, Message, Repeat, Reply, Speech, Text, Turn, method
from harness.methods._prompts import SHORT_REASONING, Reasons, aside

REQUEST = (
    "Work out what the user needs from you, plan your message in short steps, carry them out, "
    "and write your response to the user."
)
EXTRACT = "Leave out the plan, and write only your response to the user."
FORM = Form(
    need=Text(heading="What the user needs"),
    plan=Repeat(Text(), 2, 3, heading="Steps of your plan"),
    execution=Text(heading="How you carry them out"),
    response=Speech(),
).up_front()


@method("ps", options=Reasons, presets=SHORT_REASONING, calls=lambda options: 1)
async def plan_and_solve(turn: Turn, ctx: Context) -> Reply:
    """One call that finds the user's need, plans, and ends with the reply."""
    prompt = aside(turn, instructions=REQUEST)
    solved = await ctx.fill(prompt, FORM, max_tokens=ctx.options.reasoning_tokens, lenient=True)
    if solved.response and not solved.faults:
        for step in solved.missing:
            ctx.flag(f"no_{step}", fallback=False)
        return Reply(solved.response)
    # The original's second call, which extracts the answer from a solution that does not mark it.
    ctx.flag("extracted")
    again = [*prompt, Message(role="assistant", content=solved.completion.text), Message(role="user", content=EXTRACT)]
    return Reply((await ctx.fill(again, response=Speech(heading="Response"))).response)
