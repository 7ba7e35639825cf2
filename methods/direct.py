"""Direct: the base prompt of Kang et al. (2024), in which the model picks a strategy and then replies.

The ToSCA paper calls Direct unguided but gives it a strategy accuracy, which this reading explains.
`ask_strategy=false` is the bare baseline of the CoCT paper. The refining methods draft with `write`.
"""

from dataclasses import replace

from harness import INVALID, Answer, Context, Form, Message, OneOf, Options, Reply, Speech, Turn, method, option
from harness.methods._prompts import aside, chat, offer_strategies, shuffle_strategies, with_notes

BY_EXAMPLE = "These examples show the form:\n\n{examples}\n"
ASKING, ADVISING = "How did that start?", "A short walk might help."
# Under ESConv's strategies, and under DailyDialog's acts.
EXAMPLES = {"Question": ASKING, "Providing Suggestions": ADVISING, "question": ASKING, "directive": ADVISING}


class DirectOptions(Options):
    ask_strategy: bool = option(True, "Have the model choose a strategy before it replies.")
    examples: bool = option(False, "Show the form by example. It sways a small model's choice.")


@method("direct", options=DirectOptions)
async def direct(turn: Turn, ctx: Context) -> Reply:
    """One call that names a strategy and writes the reply."""
    return as_reply(await write(turn, ctx))


def form(turn: Turn) -> Form:
    return Form(strategy=OneOf(turn.strategies), response=Speech()).up_front()


def prompt(turn: Turn, preface: str = "") -> list[Message]:
    return aside(turn, preface.strip(), offer_strategies(turn)) if turn.strategies else chat(turn, preface)


async def write(turn: Turn, ctx: Context, preface: str = "", notes: str = "", lenient: bool = False) -> Answer:
    """Ask for a strategy and a reply. `notes` come before the dialogue, and `preface` after it."""
    turn = as_offered(turn, ctx.options)
    examples = {name: text for name, text in EXAMPLES.items() if ctx.options.examples and name in turn.strategies}
    if shown := "\n\n".join(form(turn).write(strategy=name, response=text) for name, text in examples.items()):
        preface = f"{preface}\n{BY_EXAMPLE.format(examples=shown)}"
    return await ctx.fill(with_notes(prompt(shuffle_strategies(turn), preface), notes), form(turn), lenient=lenient)


def as_offered(turn: Turn, options: DirectOptions) -> Turn:
    return turn if options.ask_strategy else replace(turn, strategies=())


def as_reply(answer: Answer) -> Reply:
    return Reply(answer.response, answer.strategy)


def spelled(draft: Answer) -> str:
    """A draft, to show to the model."""
    label = "" if draft.strategy in (None, INVALID) else f" ({draft.strategy})"
    return f'"{draft.response}"{label}'


def revised(draft: Answer, revision: Answer, ctx: Context) -> Answer:
    """The revision, unless more is wrong with it than with the draft."""
    if len(revision.missing + revision.faults) <= len(draft.missing + draft.faults) and revision.response:
        return revision
    ctx.flag("kept_draft")
    return draft


def final(answer: Answer, ctx: Context) -> Reply:
    """The reply from the last of several lenient calls, with its faults."""
    for fault in answer.faults:
        ctx.flag(fault)
    return as_reply(answer)
