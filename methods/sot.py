"""Skeleton-of-Thought (Ning et al., 2024): outline the reply, then expand each point on its own.

The original asks for 3 to 10 points. Reference replies average under 20 words, so we ask for 2 to 4.
"""

from pydantic import field_validator

from harness import Context, Form, Options, Repeat, Reply, Speech, Text, Turn, gather, label_key, method, option
from harness.methods._prompts import aside, numbered

OUTLINE = "Outline your response to the user in points of 3 to 5 words each."
EXPAND = """This is the outline of your response:
{skeleton}

Turn only point {number}, "{point}", into one or two short sentences that you say to the user."""
POINT = Text(words=10)  # twice what is asked for, so that a point is seldom ended for the model
EXPANSION = Form(point=Speech(heading="Response")).up_front()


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
    outline = Form(points=Repeat(POINT, *ctx.options.points, heading="Outline of your response")).up_front()
    skeleton = await ctx.fill(aside(turn, instructions=OUTLINE), outline)
    points = skeleton.points or [skeleton.completion.text]

    async def expand(number: int, point: str) -> str:
        request = EXPAND.format(skeleton=numbered(points), number=number, point=point)
        return str((await ctx.fill(aside(turn, request), EXPANSION, max_tokens=ctx.options.point_tokens)).point)

    expansions = await gather(expand(number, point) for number, point in enumerate(points, 1))
    if any(label_key(said) == label_key(point) for said, point in zip(expansions, points, strict=True)):
        ctx.flag("copied_point", fallback=False)  # it is what the model chose to say, and may be a whole sentence
    return Reply(" ".join(filter(None, expansions)))
