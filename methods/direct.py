"""Direct: the base prompt of Kang et al. (2024), in which the model picks a strategy and then replies.

The ToSCA paper calls Direct unguided but gives it a strategy accuracy, which this reading explains.
`ask_strategy=false` is the bare baseline of the CoCT paper.
"""

import re

from harness import INVALID, Context, Options, Reply, Turn, clean_reply, match_label, method, option

ROLE = "You are a caring listener in a chat. Reply in one short sentence."
STRATEGIES = "Each of your messages follows one of these strategies:\n{strategies}"
REQUEST = 'Choose a strategy: {names}.\nWrite "Strategy:" and its name, then "Response:" and your reply to me.'
REQUEST_BY_EXAMPLE = "Name one strategy, then reply to me. Use the form of these examples.\n\n{examples}"
EXAMPLES = {"Question": "How did that start?", "Providing Suggestions": "A short walk might help."}
MAX_LABEL_WORDS = 4

_STRATEGY = re.compile(r"^[\W_]*strategy[*_ ]*:[*_\s]*(.*)", re.IGNORECASE | re.MULTILINE)
_RESPONSE = re.compile(r"[*_]*\b(?:response|reply)[*_ ]*:[*_]*", re.IGNORECASE)
_NEXT_ANSWER = re.compile(r"\n[*_ ]*(?:strategy|response)[*_ ]*:", re.IGNORECASE)


class DirectOptions(Options):
    ask_strategy: bool = option(True, "Have the model choose a strategy before it replies.")
    examples: bool = option(False, "Show the form by example. Tiny models need it, but it sways their choice.")


@method("direct", options=DirectOptions, presets={"profile=quick": {"method.examples": True}})
async def direct(turn: Turn, ctx: Context) -> Reply:
    """One call that names a strategy and writes the reply."""
    if not (ctx.options.ask_strategy and turn.strategies):
        return Reply(clean_reply((await ctx.generate(turn.messages(ROLE))).text))
    listed = "\n".join(f"- {label}: {label.definition}".removesuffix(": ") for label in turn.strategies)
    instructions = f"{ROLE}\n{STRATEGIES.format(strategies=listed)}"
    examples = {name: text for name, text in EXAMPLES.items() if ctx.options.examples and name in turn.strategies}
    shown = "\n\n".join(f"Strategy: {name}\nResponse: {text}" for name, text in examples.items())
    request = REQUEST_BY_EXAMPLE.format(examples=shown) if shown else REQUEST.format(names=", ".join(turn.strategies))
    completion = await ctx.generate(turn.messages(instructions, request), prefill="Strategy:")
    reply = read_reply(completion.text, turn, ctx)
    if reply.response in examples.values():
        ctx.flag("copied_example")
    return reply


def read_reply(text: str, turn: Turn, ctx: Context) -> Reply:
    """Without a response marker, the reply is whatever is not the strategy line."""
    head, *marked = _RESPONSE.split(text, maxsplit=1)
    named = _STRATEGY.search(head) or _STRATEGY.search(text)
    strategy = match_label(named[1], turn.strategies) if named else None
    if marked:
        text = _NEXT_ANSWER.split(marked[0])[0]
    else:
        ctx.flag("no_response_marker")
        if named:
            # A small model may skip the label and write its reply straight after the prefill.
            is_reply = not strategy and len(named[1].split()) > MAX_LABEL_WORDS
            text = text[: named.start()] + text[named.start(1) if is_reply else named.end() :]
    return Reply(clean_reply(text, turn.strategies), strategy or INVALID)
