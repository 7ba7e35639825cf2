"""Self-Refine (Madaan et al., 2023): draft, criticise the draft, and rewrite it in view of all attempts.

The default is the single round of the ToSCA and CoCT papers, with feedback on support and satisfaction.
`feedback=traits` with `rounds=2` gives the original's ten traits and three attempts.
"""

import re
from typing import Literal

from harness import Context, Reply, Turn, method, option
from harness.methods._prompts import SHORT_REASONING, Reasons, chat
from harness.methods.direct import BY_EXAMPLE, DirectOptions, revised, spelled, write

TRAITS = (
    "relevance, informativeness, interest, consistency, helpfulness, engagement, specificity, safety, "
    "understanding of the user, fluency"
)
CRITERIA = {
    "support": "Say what keeps it from supporting and satisfying the user, and how to mend that.",
    "traits": f"Give it 1 to 3 points, with a reason, for each of: {TRAITS}. Add up the total out of 30.",
}
CRITICISE = """This is your draft:
{draft}

Give short feedback on the draft. {criteria} Do not rewrite it.
End with "Verdict: keep" or "Verdict: revise"."""
ATTEMPT = "Draft {number}:\n{draft}\nFeedback on it: {feedback}"
REFINE = "{attempts}\n\nUse the feedback to improve your response."

_VERDICT = re.compile(r"\bverdict\W*(keep|revise)\b", re.IGNORECASE)


class SelfRefineOptions(DirectOptions, Reasons):
    rounds: int = option(1, "The most rounds of feedback and rewriting. The first always rewrites.", ge=1)
    feedback: Literal["support", "traits"] = option("support", "What the feedback is about.")


@method(
    "self-refine",
    options=SelfRefineOptions,
    presets={"profile=quick": BY_EXAMPLE["profile=quick"] | SHORT_REASONING["profile=quick"]},
)
async def self_refine(turn: Turn, ctx: Context) -> Reply:
    """Direct, then rounds of feedback and rewriting."""
    draft = await write(turn, ctx)
    attempts = []
    for number in range(1, ctx.options.rounds + 1):
        request = CRITICISE.format(draft=spelled(draft), criteria=CRITERIA[ctx.options.feedback])
        said = await ctx.generate(chat(turn, request), max_tokens=ctx.options.reasoning_tokens, prefill="Feedback:")
        verdicts = _VERDICT.findall(said.text)
        if number > 1 and not verdicts:
            ctx.flag("no_verdict")
        elif number > 1 and verdicts[-1].lower() == "keep":
            break
        feedback = said.text.removeprefix("Feedback:").strip()
        attempts.append(ATTEMPT.format(number=number, draft=spelled(draft), feedback=feedback))
        draft = revised(draft, await write(turn, ctx, REFINE.format(attempts="\n\n".join(attempts))), ctx)
    return draft
