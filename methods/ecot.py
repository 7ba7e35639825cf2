"""Emotional chain of thought: one completion reasons about feelings before it replies.

`state` is the Emotional-CoT of Kang et al. (2024), which the ToSCA and CoCT papers describe. `goleman` has
the five steps of Li et al. (2024), whom they cite, and we add a strategy line to it.
"""

from typing import Literal

from harness import INVALID, Context, Reply, Turn, method, option
from harness.methods._fields import field, last_unlabelled, marked_response, read_label
from harness.methods._prompts import SHORT_REASONING, InfersEmotion, Reasons, chat, hide_emotion, offer_strategies

REQUEST = "Answer in exactly {count} lines.\n{lines}"
LINE = 'Line {number}: "{name}:" and {content}.'


class EcotOptions(Reasons, InfersEmotion):
    variant: Literal["state", "goleman"] = option("state", "The user's state, or Li et al.'s five steps.")
    topics: bool = option(False, "Also choose a topic before replying, as in the CoCT paper.")


def steps(turn: Turn, options: EcotOptions) -> dict[str, str]:
    """The fields to ask for, in order."""
    emotion = f"my emotion, one of {', '.join(turn.emotions)}" if turn.emotions else "my emotion in one word"
    asked = {"Emotion": f"{emotion}, then a short reason"}
    if options.variant == "goleman":
        asked = {
            "Context": "a summary of our conversation",
            **asked,
            "Own emotion": "what you feel yourself",
            "Plan": "how to answer with empathy",
            "Effect": "how that answer would affect me",
        }
    if turn.strategies:
        asked["Strategy"] = f"one of {', '.join(turn.strategies)}"
    if options.topics and turn.topics:
        asked["Topic"] = f"one of {', '.join(turn.topics)}"
    return asked | {"Response": "your reply to me" + (", in at most 30 words" if options.variant == "goleman" else "")}


@method("ecot", options=EcotOptions, presets=SHORT_REASONING)
async def ecot(turn: Turn, ctx: Context) -> Reply:
    """One call that gives the user's emotion with a reason, a strategy, then the reply."""
    asked = steps(turn, ctx.options)
    lines = (LINE.format(number=at, name=name, content=asked[name]) for at, name in enumerate(asked, 1))
    request = REQUEST.format(count=len(asked), lines="\n".join(lines))
    prompt = chat(hide_emotion(turn, ctx.options), request, offer_strategies(turn))
    text = (await ctx.generate(prompt, max_tokens=ctx.options.reasoning_tokens, prefill=f"{next(iter(asked))}:")).text

    response = marked_response(text, turn)
    if response is None:
        ctx.flag("no_response_marker")
        response = last_unlabelled(text, turn)
    emotion = read_label(field(text, "emotion"), turn.emotions)
    if turn.emotions and not emotion:
        ctx.flag("invalid_emotion", fallback=False)  # it is not scored, and the reply does not rest on reading it
    strategy = read_label(field(text, "strategy"), turn.strategies)
    topic = read_label(field(text, "topic"), turn.topics) if "Topic" in asked else None
    return Reply(
        response,
        (strategy or INVALID) if turn.strategies else None,
        (emotion or INVALID) if turn.emotions else None,
        [topic] if topic else [],
    )
