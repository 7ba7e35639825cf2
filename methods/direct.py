"""Direct: the base prompt of Kang et al. (2024), in which the model picks a strategy and then replies.

The ToSCA paper calls Direct unguided but gives it a strategy accuracy, which this reading explains.
`ask_strategy=false` is the bare baseline of the CoCT paper.
"""

import re

from harness import INVALID, Context, Options, Reply, Turn, clean_reply, match_label, method, option

ROLE = "You are the assistant in a conversation. Answer the user as a caring person would, in a sentence or two."
STRATEGIES = "Each of your messages follows one of these strategies:\n{strategies}"
REQUEST = (
    "Write the assistant's next message in exactly this form:\nStrategy: <one of: {names}>\nResponse: <your message>"
)

_STRATEGY = re.compile(r"^[\W_]*strategy[*_ ]*:[*_\s]*(.*)", re.IGNORECASE | re.MULTILINE)
_RESPONSE = re.compile(r"[*_]*\b(?:response|reply)[*_ ]*:[*_]*", re.IGNORECASE)


class DirectOptions(Options):
    ask_strategy: bool = option(True, "Have the model choose a strategy before it replies.")


@method("direct", options=DirectOptions)
async def direct(turn: Turn, ctx: Context) -> Reply:
    """One call that names a strategy and writes the reply."""
    if not (ctx.options.ask_strategy and turn.strategies):
        return Reply(clean_reply((await ctx.generate(turn.messages(ROLE))).text))
    listed = "\n".join(f"- {label}: {label.definition}".removesuffix(": ") for label in turn.strategies)
    instructions = f"{ROLE}\n{STRATEGIES.format(strategies=listed)}"
    request = REQUEST.format(names=", ".join(turn.strategies))
    completion = await ctx.generate(turn.messages(instructions, request), prefill="Strategy:")
    return read_reply(completion.text, turn, ctx)


def read_reply(text: str, turn: Turn, ctx: Context) -> Reply:
    """Without a response marker, the reply is whatever is not the strategy line."""
    head, *marked = _RESPONSE.split(text)
    named = _STRATEGY.search(head) or _STRATEGY.search(text)
    strategy = match_label(named[1], turn.strategies) if named else None
    if not marked:
        ctx.flag("no_response_marker")
    response = marked[0] if marked else _STRATEGY.sub("", text, count=1) if strategy else text
    return Reply(clean_reply(response, turn.strategies), strategy or INVALID)
