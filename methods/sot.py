"""Skeleton-of-Thought (Ning et al., 2024): outline the reply, then expand each point on its own.

The original asks for 3 to 10 points. Reference replies average under 20 words, so we ask for 2 to 4.
"""

import re

from pydantic import field_validator

from harness import Context, Options, Reply, Turn, gather, label_key, method, option
from harness.methods._fields import only_response
from harness.methods._prompts import chat, numbered

OUTLINE = "Outline your response to the user as a numbered list of {least} to {most} points, of 3 to 5 words each."
EXPAND = """This is the outline of your response:
{skeleton}

Turn only point {number}, "{point}", into one or two short sentences that you say to the user."""

_POINT = re.compile(r"^[*_# ]*([0-9]{1,2})[.)][*_]*[ \t]*(\S.*)", re.MULTILINE)
_NUMBER = re.compile(r"^[*_# ]*(?:point *[0-9]{1,2}[.):]|[0-9]{1,2}[.)](?![0-9]))[*_]*", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(r"\s*(?:\*\*([^*\n]+)\*\*[:.]?|([^:.\n]+)[:.\n])")


class SotOptions(Options):
    points: tuple[int, int] = option((2, 4), "The fewest and the most points to ask for. Further ones are cut.")
    point_tokens: int = option(64, "The most tokens in one point's expansion.", ge=1)

    @field_validator("points")
    @classmethod
    def _ascending(cls, points: tuple[int, int]) -> tuple[int, int]:
        if not 1 <= points[0] <= points[1]:
            raise ValueError("give the fewest, at least 1, and then the most")
        return points


@method("sot", options=SotOptions, calls=lambda options: 1 + options.points[1])
async def skeleton_of_thought(turn: Turn, ctx: Context) -> Reply:
    """One call for a skeleton, then one independent call per point."""
    least, most = ctx.options.points
    skeleton = (await ctx.generate(chat(turn, OUTLINE.format(least=least, most=most)), prefill="1.")).text
    by_number: dict[int, str] = {}
    for number, point in _POINT.findall(skeleton):
        by_number.setdefault(int(number), point)
    points = list(by_number.values())[:most]
    if not points:
        ctx.flag("no_points")
        points = [skeleton]

    async def expand(number: int, point: str) -> str:
        request = EXPAND.format(skeleton=numbered(points), number=number, point=point)
        completion = await ctx.generate(chat(turn, request), max_tokens=ctx.options.point_tokens)
        return only_response(_without_outline(completion.text, point), turn)

    expansions = await gather(expand(number, point) for number, point in enumerate(points, 1))
    if not all(expansions):
        ctx.flag("empty_point")
    if any(label_key(said) == label_key(point) for said, point in zip(expansions, points, strict=True)):
        ctx.flag("copied_point", fallback=False)  # it is what the model chose to say, and may be a whole sentence
    return Reply(" ".join(filter(None, expansions)))


def _without_outline(text: str, point: str) -> str:
    """Drop the point's number and heading, and any further point that the model went on to."""
    lead, *parts = _NUMBER.split(text)
    is_preamble = parts and lead.strip().endswith(":")
    own = next((part for part in ("" if is_preamble else lead, *parts) if part.strip()), "")
    heading, titles = _HEADING.match(own), (label_key(point), label_key(point.partition(":")[0]))
    if heading and label_key(heading[1] or heading[2]) in titles and own[heading.end() :].strip():
        return own[heading.end() :]
    return own
