"""Emotional chain of thought: one completion reasons about feelings before it replies.

`state` is the Emotional-CoT of Kang et al. (2024), which the ToSCA and CoCT papers describe. `goleman` has
the five steps of Li et al. (2024), whom they cite, and we add a strategy line to it.
"""

from typing import Literal

from harness import Answer, Context, Form, Message, OneOf, Reply, Speech, Text, Turn, method, option
from harness.methods._prompts import (
    FREE_EMOTION_WORDS,
    SHORT_REASONING,
    InfersEmotion,
    Reasons,
    aside,
    hide_emotion,
    offer_strategies,
    shuffle_strategies,
)

THINK = {
    "state": "Say how the user feels and why.",
    "goleman": "Sum up the context, say how the user feels and why, name your own emotion, plan an empathic answer, "
    "and weigh its effect.",
}


class EcotOptions(Reasons, InfersEmotion):
    variant: Literal["state", "goleman"] = option("state", "The user's state, or Li et al.'s five steps.")
    topics: bool = option(False, "Also choose a topic before replying, as in the CoCT paper.")


def form(turn: Turn, options: EcotOptions, cause: bool = True) -> Form:
    heading, step = "User's emotion", Text() if options.variant == "goleman" else None
    return Form(
        context=step,
        emotion=OneOf(turn.emotions, heading=heading) if turn.emotions else Text(FREE_EMOTION_WORDS, heading=heading),
        cause=Text(heading="What caused it") if cause else None,
        own_emotion=step,
        plan=step,
        effect=step,
        # After other fields, a small model answers a bare "Strategy:" with advice, and "Strategy name:" with a label.
        strategy=OneOf(turn.strategies, heading="Strategy name"),
        topic=OneOf(turn.topics) if options.topics else None,
        response=Speech(),
    ).up_front()


def prompt(turn: Turn, options: EcotOptions) -> list[Message]:
    choose = "pick one strategy, and " * bool(turn.strategies) + "choose one topic, and " * (
        options.topics and bool(turn.topics)
    )
    length = " in at most 30 words" if options.variant == "goleman" else ""
    request = f"{THINK[options.variant]} Then {choose}write your response to the user{length}."
    return aside(hide_emotion(turn, options), instructions=f"{offer_strategies(turn)} {request}".strip())


@method("ecot", options=EcotOptions, presets=SHORT_REASONING)
async def ecot(turn: Turn, ctx: Context) -> Reply:
    """One call that gives the user's emotion with a reason, a strategy, then the reply."""
    options = ctx.options
    answer = await ctx.fill(
        prompt(shuffle_strategies(turn), options),
        form(turn, options),
        max_tokens=options.reasoning_tokens,
        lenient=True,
    )
    return as_reply(answer, turn, ctx)


def as_reply(answer: Answer, turn: Turn, ctx: Context) -> Reply:
    """The reply does not rest on reading the reasoning, so a step that is missing is counted but is no fallback."""
    for fault in answer.faults:
        ctx.flag(fault)
    for step in set(answer.missing) - {"strategy", "response"}:
        ctx.flag(f"invalid_{step}" if step in ("emotion", "topic") else f"no_{step}", fallback=False)
    topics = [answer.topic] if answer.topic in turn.topics else []
    return Reply(answer.response, answer.strategy, answer.emotion if turn.emotions else None, topics)
