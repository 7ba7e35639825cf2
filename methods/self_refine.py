"""Self-Refine (Madaan et al., 2023): draft, criticise the draft, and rewrite it in view of all attempts.

The default is the single round of the ToSCA and CoCT papers, with feedback on support and satisfaction.
`feedback=traits` with `rounds=2` gives the original's ten traits and three attempts.
"""

from typing import Literal

from harness import Context, OneOf, Reply, Text, Turn, method, option
from harness.methods._prompts import SHORT_REASONING, Reasons, chat
from harness.methods.direct import DirectOptions, final, revised, spelled, write

TRAITS = (
    "relevance, informativeness, interest, consistency, helpfulness, engagement, specificity, safety, "
    "understanding of the user, fluency"
)
CRITERIA = {
    "support": "Say what keeps it from supporting and satisfying the user, and how to mend that.",
    "traits": f"Give it 1 to 3 points, with a reason, for each of: {TRAITS}. Add up the total out of 30.",
}
CRITICISE = "You were about to say {draft}.\n\nGive short feedback on that. {criteria} Do not rewrite it."
ATTEMPT = 'You were about to say {draft}. Your feedback on that: "{feedback}"'
REFINE = "{attempts}\nBear that in mind, and give a better answer."
VERDICT = OneOf(["keep", "revise"])


class SelfRefineOptions(DirectOptions, Reasons):
    rounds: int = option(1, "The most rounds of feedback and rewriting. The first always rewrites.", ge=1)
    feedback: Literal["support", "traits"] = option("support", "What the feedback is about.")


@method("self-refine", options=SelfRefineOptions, presets=SHORT_REASONING)
async def self_refine(turn: Turn, ctx: Context) -> Reply:
    """Direct, then rounds of feedback and rewriting."""
    options, attempts = ctx.options, []
    draft = await write(turn, ctx, lenient=True)
    for number in range(1, options.rounds + 1):
        review = await ctx.fill(
            chat(turn, CRITICISE.format(draft=spelled(draft), criteria=CRITERIA[options.feedback])),
            feedback=Text(),
            verdict=VERDICT if number > 1 else None,  # the first round always rewrites
            max_tokens=options.reasoning_tokens,
        )
        if review.verdict == "keep":
            break
        attempts.append(ATTEMPT.format(draft=spelled(draft), feedback=review.feedback))
        revision = await write(turn, ctx, notes=REFINE.format(attempts="\n".join(attempts)), lenient=True)
        draft = revised(draft, revision, ctx)
    return final(draft, ctx)
