"""The prompts that checkpoints of format 1 were trained on. Stored weights depend on every byte, so none may change.

These checkpoints write freely, as they did, and their turns are flagged `format_1_prompt`. No grammar would fit them:
they were taught references with any line breaks and quotation marks, emotions off the list, and tags in any style.
"""

from collections.abc import Mapping, Sequence

from harness import INVALID, Answer, Context, Form, Label, Message, OneOf, Spans, Speech, Text, Turn, label_key

FILL_IN = "Fill in this form:\n\n"
RESPONSE_BLANK = 'Response: "..."'
TAG_REQUEST = """Write your response to the user in one line. Open each sentence with the name of the {kinds} that \
suits it, as a tag, and chain tags to mark transitions. """
INVENT_TAGS = "You tag your sentences with concepts of your own choice, such as an emotion, a strategy or a topic."
TAG_TITLES = {"emotion": "emotions", "strategy": "strategies", "topic": "topics", "extra": "further concepts"}
UNSTATED = Label("unstated")
LABEL_TOKENS = 24
FREE_LABEL_WORDS = 3


def chat(turn: Turn, request: str = "", instructions: str = "") -> list[Message]:
    if request and turn.history and turn.history[-1].speaker == "agent":
        request = f"(You spoke last, so go on from there.)\n{request}"
    return turn.messages(f"{turn.persona} Keep each reply to one or two sentences.\n{instructions}".strip(), request)


def sft(turn: Turn, has_request: bool) -> tuple[list[Message], Form]:
    ask = f"Pick one option, and write your response to the user. {FILL_IN}Strategy: ...\n{RESPONSE_BLANK}"
    prompt = chat(turn, _options(turn) + ask if has_request and turn.strategies else "", _strategies(turn))
    return prompt, Form(strategy=OneOf(turn.strategies), response=Speech()).unworded()


async def ecot_sft(turn: Turn, ctx: Context, max_tokens: int) -> Answer:
    pick, blank = ("pick one option, and ", "Strategy name: ...\n") if turn.strategies else ("", "")
    request = (
        f"Say how the user feels and why. Then {pick}write your response to the user.\n{_options(turn)}"
        f"{FILL_IN}User's emotion: ...\nCause: the user ...\n{blank}{RESPONSE_BLANK}"
    )
    emotions, heading = f"The emotions are {', '.join(turn.emotions)}." if turn.emotions else "", "User's emotion"
    form = Form(
        emotion=OneOf([*turn.emotions, UNSTATED], heading=heading) if turn.emotions else Text(heading=heading),
        strategy=OneOf(turn.strategies, heading="Strategy name"),
        topic=None,
        response=Speech(),
    )
    return await fill(turn, ctx, chat(turn, request, f"{_strategies(turn)} {emotions}".strip()), form, max_tokens)


async def emofsm(turn: Turn, ctx: Context) -> tuple[str, str | None, str]:
    """The reply, its strategy and the user's emotion."""
    emotion = await _choose(turn, ctx, "emotion", "Which emotion does the user feel?", turn.emotions)
    known, strategy = f"The user feels {emotion}. " if emotion else "", None
    if turn.strategies:
        question = f"{known}Which strategy suits your next message?"
        strategy = await _choose(turn, ctx, "strategy", question, turn.strategies, _strategies(turn))
    known += f"Your strategy is {_defined([strategy])}. " if strategy else ""
    prompt = chat(turn, f"{known}Write only your response to the user.")
    answer = await fill(turn, ctx, prompt, Form(response=Speech()))
    return answer.response, (strategy or INVALID) if turn.strategies else None, emotion or INVALID


async def coct_distill(turn: Turn, ctx: Context, lists: Mapping[str, Sequence[Label]], delimiter: str) -> Answer:
    *kinds, last = ["concept" if kind == "extra" else kind for kind in lists] or ["concept"]
    shape = " ".join(f'{delimiter[0]}{kind}{delimiter[-1]} "..."' for kind in [*kinds, last, last][:2])
    request = TAG_REQUEST.format(kinds=f"{', '.join(kinds)} or {last}" if kinds else last) + FILL_IN + shape
    offers = " ".join(f"The {TAG_TITLES[kind]} are {_defined(labels)}." for kind, labels in lists.items())
    prompt = chat(turn, request, f"You tag your sentences with concepts. {offers}" if lists else INVENT_TAGS)
    return await fill(turn, ctx, prompt, Form(response=Spans(lists, required="strategy", delimiter=delimiter)))


async def fill(turn: Turn, ctx: Context, prompt: list[Message], form: Form, max_tokens: int | None = None) -> Answer:
    """`ctx.fill` would ask for more tokens, which changes a sample's seed, and so the reply."""
    done = await ctx.generate(prompt, max_tokens=max_tokens, prefill=form.opening)
    answer = form.read_after(prompt, done.text, turn, done.stop_reason == "length")
    for flag in ("format_1_prompt", *answer.remarks, *answer.faults):
        ctx.flag(flag, fallback=flag in answer.faults)
    return answer


async def _choose(
    turn: Turn, ctx: Context, name: str, question: str, labels: Sequence[Label], instructions: str = ""
) -> Label | None:
    """One of EmoFSM's states. Without a grammar, an unreadable label is asked for once more."""
    offer = f"exactly one of these and nothing else: {', '.join(labels)}" if labels else "one word"
    request = first = f"{question} Answer with {offer}."
    line = Form(**{name: Text(FREE_LABEL_WORDS)})
    form = Form(**{name: OneOf([*labels, UNSTATED] if name == "emotion" else labels)})
    for flag in ("repaired", "invalid"):
        done = await ctx.generate(chat(turn, request, instructions), max_tokens=LABEL_TOKENS, prefill=form.opening)
        said, label = (each.read(done.text).values[name] for each in (line, form))
        if not labels:
            label = Label(words) if 0 < len((words := label_key(said)).split()) <= FREE_LABEL_WORDS else None
        if isinstance(label, Label):
            return label
        ctx.flag(f"{flag}_{name}")
        request = f'You answered "{said}", which is not allowed. {first}'
    return None


def _defined(labels: Sequence[Label]) -> str:
    return "; ".join(f"{label} ({label.definition})" if label.definition else label for label in labels)


def _strategies(turn: Turn) -> str:
    offer = f"Each of your messages follows one strategy. The strategies are {_defined(turn.strategies)}."
    return offer if turn.strategies else ""


def _options(turn: Turn) -> str:
    return f"Options: {', '.join(turn.strategies)}.\n" if turn.strategies else ""
