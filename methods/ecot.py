"""Emotional chain of thought: one completion reasons about feelings before it replies.

`state` is the Emotional-CoT of Kang et al. (2024), which the ToSCA and CoCT papers describe. `goleman` has
the five steps of Li et al. (2024), whom they cite, and we add a strategy line to it.
"""

from typing import Literal

from harness import INVALID, Context, Message, Reply, Turn, method, option
from harness.methods._fields import field, last_unlabelled, marked_response, read_label
from harness.methods._prompts import (
    SHORT_REASONING,
    InfersEmotion,
    Reasons,
    chat,
    form,
    hide_emotion,
    listed,
    offer_strategies,
)

EMOTIONS = "The emotions are {names}."
THINK = {
    "state": ("Say how the user feels and why.", ["User's emotion", "Cause"]),
    "goleman": (
        "Sum up the context, say how the user feels and why, name your own emotion, plan an empathic answer, and "
        "weigh its effect.",
        ["Context", "User's emotion", "Cause", "Own emotion", "Plan", "Effect"],
    ),
}


class EcotOptions(Reasons, InfersEmotion):
    variant: Literal["state", "goleman"] = option("state", "The user's state, or Li et al.'s five steps.")
    topics: bool = option(False, "Also choose a topic before replying, as in the CoCT paper.")


def ask(turn: Turn, options: EcotOptions) -> tuple[str, list[str]]:
    """The request, and its fields in order."""
    reflect, fields = THINK[options.variant]
    choose = ""
    if turn.strategies:
        # After other fields, a small model answers a bare "Strategy:" with advice, and "Strategy name:" with a label.
        choose, fields = "pick one option, and ", [*fields, "Strategy name"]
    if options.topics and turn.topics:
        choose, fields = f"{choose}choose one topic ({', '.join(turn.topics)}), and ", [*fields, "Topic"]
    length = " in at most 30 words" if options.variant == "goleman" else ""
    task = f"{reflect} Then {choose}write your response to the user{length}."
    return f"{task}\n{listed(turn.strategies)}{form(*fields, 'Response')}", fields


def prompt(turn: Turn, options: EcotOptions) -> list[Message]:
    emotions = EMOTIONS.format(names=", ".join(turn.emotions)) if turn.emotions else ""
    return chat(hide_emotion(turn, options), ask(turn, options)[0], f"{offer_strategies(turn)} {emotions}".strip())


@method("ecot", options=EcotOptions, presets=SHORT_REASONING)
async def ecot(turn: Turn, ctx: Context) -> Reply:
    """One call that gives the user's emotion with a reason, a strategy, then the reply."""
    return await think(turn, ctx, ctx.options)


async def think(turn: Turn, ctx: Context, options: EcotOptions) -> Reply:
    _, fields = ask(turn, options)
    done = await ctx.generate(prompt(turn, options), max_tokens=options.reasoning_tokens, prefill=f"{fields[0]}:")
    text = done.text

    response = marked_response(text, turn)
    if response is None:
        ctx.flag("no_response_marker")
        response = last_unlabelled(text, turn)
    emotion = read_label(field(text, "emotion"), turn.emotions)
    if turn.emotions and not emotion:
        ctx.flag("invalid_emotion", fallback=False)  # it is not scored, and the reply does not rest on reading it
    strategy = read_label(field(text, "strategy"), turn.strategies)
    topic = read_label(field(text, "topic"), turn.topics) if "Topic" in fields else None
    return Reply(
        response,
        (strategy or INVALID) if turn.strategies else None,
        (emotion or INVALID) if turn.emotions else None,
        [topic] if topic else [],
    )
