"""Tree of Thoughts (Yao et al., 2023), in the original's setting for open-ended writing.

A breadth-first search of depth two: sample plans and vote, then sample replies to the kept plans and vote.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from harness import Answer, Context, Form, Number, Reply, Text, Turn, gather, method, option
from harness.methods._prompts import RESPONSE, SHORT_REASONING, Reasons, aside, numbered

PLAN = "In one short sentence, give your plan for your next message to the user."
PLAN_FORM = Form(plan=Text(words=30, heading="Plan for your next message")).up_front()
WRITE = 'Follow this plan: "{plan}"'
VOTE = """{transcript}

These are candidate {kind} for the assistant's next message:
{candidates}

Which candidate helps the user most?"""


class TotOptions(Reasons):
    samples: int = option(5, "Plans to sample, and replies for each kept plan.", ge=2)
    votes: int = option(5, "Votes at each level.", ge=1)
    breadth: int = option(1, "Plans to keep.", ge=1)
    temperature: float = option(1.0, "Replaces decoding.temperature, since the candidates must vary.", gt=0)

    @model_validator(mode="after")
    def _keeps_what_it_has(self) -> Self:
        if self.breadth > self.samples:
            raise ValueError("method.breadth cannot exceed method.samples")
        return self


@method("tot", options=TotOptions, presets=SHORT_REASONING)
async def tree_of_thoughts(turn: Turn, ctx: Context) -> Reply:
    """Twenty calls: five plans, five votes, five replies to the best plan, five votes."""
    options = ctx.options

    async def sample(request: str, form: Form) -> list[Answer]:
        prompt, temperature = aside(turn, request), options.temperature
        return await gather(
            ctx.fill(prompt, form, temperature=temperature, lenient=True) for _ in range(options.samples)
        )

    plans = [each.plan for each in _sound(await sample(PLAN, PLAN_FORM), "plans", ctx)]
    kept = (await _rank(turn, ctx, "plans", plans))[: options.breadth]
    written = await gather(sample(WRITE.format(plan=plan), RESPONSE) for plan in kept)
    replies = [each.response for each in _sound([each for some in written for each in some], "replies", ctx)]
    return Reply((await _rank(turn, ctx, "replies", replies))[0])


def _sound(candidates: list[Answer], kind: str, ctx: Context) -> list[Answer]:
    """Unreadable candidates take no part in the vote, unless there are no others."""
    sound = [each for each in candidates if each.is_sound]
    if len(sound) < len(candidates):
        ctx.flag("unreadable_candidate" if sound else f"no_{kind}", fallback=not sound)
    return sound or candidates


async def _rank(turn: Turn, ctx: Context, kind: str, candidates: Sequence[str]) -> list[str]:
    """The candidates by votes. Ties go to the earlier one."""
    options = ctx.options
    prompt = VOTE.format(transcript=turn.transcript(), kind=kind, candidates=numbered(candidates))
    form = Form(reason=Text(words=30), best=Number(1, len(candidates), heading="Best candidate number"))
    ballots = await gather(
        ctx.fill(prompt, form, temperature=options.temperature, max_tokens=options.reasoning_tokens, lenient=True)
        for _ in range(options.votes)
    )
    votes = Counter(ballot.best for ballot in ballots if ballot.best)
    if not votes:
        ctx.flag("no_votes")
    elif votes.total() < len(ballots):
        ctx.flag("unreadable_vote", fallback=False)  # the other votes still decide
    return [candidates[index] for index in sorted(range(len(candidates)), key=lambda index: -votes[index + 1])]
