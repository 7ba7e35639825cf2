"""Tree of Thoughts (Yao et al., 2023), in the original's setting for open-ended writing.

A breadth-first search of depth two: sample plans and vote, then sample replies to the kept plans and vote.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from harness import Context, Reply, Turn, gather, method, option
from harness.methods._fields import only_response
from harness.methods._prompts import RESPOND, SHORT_REASONING, Reasons, chat, form, numbered

PLAN = "In one short sentence, give your plan for your next message to the user."
WRITE = f"Follow this plan: {{plan}}\n\n{RESPOND}"
VOTE = """{transcript}

These are candidate {kind} for the assistant's next message:
{candidates}

Which candidate helps the user most? {form}"""
BALLOT = form("Reason", "Best candidate number")

_NUMBER = r"([0-9]{1,4})(?![0-9])"
_LEADS_TO_NUMBER = r"(?:\W+(?:candidate|choice|option|plan|reply|response|one|number|no|is|would|be)\b)*\W*"
# The surest first: the form's field, a number alone on the last line, then a sentence.
_VOTES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\bbest(?: \w+){{0,2}}[*_ ]*:{_LEADS_TO_NUMBER}{_NUMBER}",
        rf"(?:\A|\n)[^\w\n]*{_NUMBER}\W*\Z",
        rf"\bbest{_LEADS_TO_NUMBER}{_NUMBER}",
        rf"\b{_NUMBER} is (?:the )?best\b",
    )
]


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

    async def sample(request: str, prefill: str = "") -> list[str]:
        prompt, options = chat(turn, request), ctx.options
        calls = (ctx.generate(prompt, temperature=options.temperature, prefill=prefill) for _ in range(options.samples))
        return [completion.text.removeprefix(prefill).strip() for completion in await gather(calls)]

    plans = await sample(PLAN, prefill="Plan:")
    kept = (await _rank(turn, ctx, "plans", plans))[: ctx.options.breadth]
    written = await gather(sample(WRITE.format(plan=plan)) for plan in kept)
    replies = [only_response(text, turn) for texts in written for text in texts]
    return Reply((await _rank(turn, ctx, "replies", replies))[0])


async def _rank(turn: Turn, ctx: Context, kind: str, candidates: Sequence[str]) -> list[str]:
    """The candidates by votes. Ties go to the earlier one."""
    options = ctx.options
    prompt = VOTE.format(transcript=turn.transcript(), kind=kind, candidates=numbered(candidates), form=BALLOT)
    ballots = await gather(
        ctx.generate(prompt, temperature=options.temperature, max_tokens=options.reasoning_tokens, prefill="Reason:")
        for _ in range(options.votes)
    )
    votes = Counter(vote for ballot in ballots if (vote := read_vote(ballot.text, len(candidates))) is not None)
    if not votes:
        ctx.flag("no_votes")
    elif votes.total() < len(ballots):
        ctx.flag("unreadable_vote", fallback=False)  # the other votes still decide
    return [candidates[index] for index in sorted(range(len(candidates)), key=lambda index: -votes[index])]


def read_vote(text: str, candidates: int) -> int | None:
    """The index that a vote ends by naming, or None."""
    named: list[str] = next(filter(None, (pattern.findall(text) for pattern in _VOTES)), [])
    return int(named[-1]) - 1 if named and 1 <= int(named[-1]) <= candidates else None
