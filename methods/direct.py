"""Direct: the base prompt of Kang et al. (2024), in which the model picks a strategy and then replies.

The ToSCA paper calls Direct unguided but gives it a strategy accuracy, which this reading explains.
`ask_strategy=false` is the bare baseline of the CoCT paper. The refining methods draft with `write`.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from harness import INVALID, Context, Message, Options, Reply, Turn, method, option
from harness.methods._fields import field, marked_response, mentioned, only_response, plain_response, read_label
from harness.methods._prompts import RESPOND, chat, form, listed, offer_strategies

REQUEST = f"Pick one option, and write your response to the user. {form('Strategy', 'Response')}"
REQUEST_BY_EXAMPLE = "Name one strategy, then reply to me. Use the form of these examples.\n\n{examples}"
ASKING, ADVISING = "How did that start?", "A short walk might help."
# Under ESConv's strategies, and under DailyDialog's acts.
EXAMPLES = {"Question": ASKING, "Providing Suggestions": ADVISING, "question": ASKING, "directive": ADVISING}
BY_EXAMPLE = {"profile=quick": {"method.examples": True}}
PREFILL = "Strategy:"
MAX_LABEL_WORDS = 4


class DirectOptions(Options):
    ask_strategy: bool = option(True, "Have the model choose a strategy before it replies.")
    examples: bool = option(False, "Show the form by example. Tiny models need it, but it sways their choice.")


@method("direct", options=DirectOptions, presets=BY_EXAMPLE)
async def direct(turn: Turn, ctx: Context) -> Reply:
    """One call that names a strategy and writes the reply."""
    return await write(turn, ctx)


async def write(turn: Turn, ctx: Context, preface: str = "") -> Reply:
    """Ask for a strategy and a reply, after whatever `preface` says."""
    turn = as_offered(turn, ctx.options)
    examples = {name: text for name, text in EXAMPLES.items() if ctx.options.examples and name in turn.strategies}
    reply = await answer(turn, ctx, prompt(turn, examples, preface))
    if reply.response in examples.values():
        ctx.flag("copied_example", fallback=False)
    return reply


def prompt(turn: Turn, examples: Mapping[str, str], preface: str = "") -> list[Message]:
    if not turn.strategies:
        return chat(turn, preface and f"{preface}\n{RESPOND}")
    shown = "\n\n".join(spelled(Reply(text, name)) for name, text in examples.items())
    request = REQUEST_BY_EXAMPLE.format(examples=shown) if shown else listed(turn.strategies) + REQUEST
    return chat(turn, f"{preface}\n{request}".strip(), offer_strategies(turn))


async def answer(turn: Turn, ctx: Context, messages: list[Message]) -> Reply:
    if not turn.strategies:
        return Reply(only_response((await ctx.generate(messages)).text, turn))
    return read_reply((await ctx.generate(messages, prefill=PREFILL)).text, turn, ctx)


def as_offered(turn: Turn, options: DirectOptions) -> Turn:
    return turn if options.ask_strategy else replace(turn, strategies=())


def read_reply(text: str, turn: Turn, ctx: Context) -> Reply:
    if marked_response(text, turn) is None:
        ctx.flag("no_response_marker")
    return parse_reply(text, turn)


def parse_reply(text: str, turn: Turn) -> Reply:
    """Without a response marker, the reply is whatever is not the strategy line."""
    named = field(text, "strategy") or ""
    strategy = read_label(named, turn.strategies)
    response = marked_response(text, turn)
    if response is None:
        response = only_response(re.sub(r"(?im)^\W*strategy\W*:\s*.*", "", text, count=1), turn)
        is_speech = len(named.split()) > MAX_LABEL_WORDS and len(mentioned(named, turn.strategies)) < 2
        if not (strategy or response) and is_speech:
            response = plain_response(named, turn)  # a small model may reply straight after the prefill
    return Reply(response, (strategy or INVALID) if turn.strategies else None)


def spelled(reply: Reply) -> str:
    """A reply as the model is asked to write it."""
    label = f"Strategy: {reply.strategy}\n" if reply.strategy not in (None, INVALID) else ""
    return f'{label}Response: "{reply.response}"'


def revised(draft: Reply, revision: Reply, ctx: Context) -> Reply:
    """The revision, unless it is unreadable where the draft was not."""
    if revision.response and (revision.strategy != INVALID or draft.strategy == INVALID or not draft.response):
        return revision
    ctx.flag("kept_draft")
    return draft
