"""Chain of Conceptual Thought (Gu et al., arXiv:2510.18434): each span of the reply follows a concept tag.

The paper does not say whether it scores the tags; we never do. Its emotion tags are the agent's own, so
they are not compared with the user's. The first strategy tag is the predicted strategy.
"""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Literal

from harness import INVALID, Concept, Context, Label, Message, Options, Reply, Turn, label_key, method, option
from harness.methods._fields import only_response
from harness.methods._prompts import chat, defined

OFFER = "You tag your sentences with concepts. {lists}"
INVENT = "You tag your sentences with concepts of your own choice, such as an emotion, a strategy or a topic."
# A small model copies the paper's placeholder, XX, and walks down any list that is written as tags.
REQUEST = """Write your response to the user in one line. Open each sentence with the name of the {kinds} that suits \
it, as a tag, and chain tags to mark transitions. Fill in this form:

{shape}"""
TITLES = {"emotion": "emotions", "strategy": "strategies", "topic": "topics", "extra": "further concepts"}
SCORERS = ("tags", "tags/off_list", "tags/untagged")

Lists = Mapping[str, Sequence[Label]]


class CoctOptions(Options):
    concept_types: tuple[Literal["emotion", "strategy", "topic"], ...] = option(
        ("emotion", "strategy", "topic"), "The lists to offer: any of emotion, strategy and topic."
    )
    free: bool = option(False, "Offer no list, and let the model invent its tags.")
    extra_concepts: tuple[str, ...] = option((), "Further concepts to offer, such as Humor and Interest.")
    delimiter: Literal["<>", "[]", "^", "#", "@", "&"] = option("<>", "What stands on the two sides of a tag.")


@method("coct", options=CoctOptions, scorers=SCORERS)
async def coct(turn: Turn, ctx: Context) -> Reply:
    """One call, in which a chain of emotion, strategy and topic tags leads the reply."""
    lists, delimiter = offered(turn, ctx.options), ctx.options.delimiter
    completion = await ctx.generate(prompt(turn, ctx.options), prefill=delimiter[0])
    text, concepts = read_tags(completion.text, delimiter, lists)
    if not concepts:
        ctx.flag("untagged")
    strategy = next((concept.name for concept in concepts if concept.type == "strategy"), INVALID)
    return Reply(only_response(text, turn), strategy if "strategy" in lists else None, concepts=concepts)


def prompt(turn: Turn, options: CoctOptions) -> list[Message]:
    lists = offered(turn, options)
    return chat(turn, _request(lists, options.delimiter), _instructions(lists))


def offered(turn: Turn, options: CoctOptions) -> Lists:
    of_task = {"strategy": turn.strategies, "emotion": turn.emotions, "topic": turn.topics}
    lists: dict[str, Sequence[Label]] = {
        kind: labels for kind, labels in of_task.items() if kind in options.concept_types
    }
    lists["extra"] = tuple(map(Label, options.extra_concepts))
    return {} if options.free else {kind: labels for kind, labels in lists.items() if labels}


def read_tags(text: str, delimiter: str, lists: Lists) -> tuple[str, list[Concept]]:
    """The text without its tags, and the tags in order."""
    known = {
        label_key(name): (str(label), kind)
        for kind, labels in reversed(list(lists.items()))
        for label in labels
        for name in (*label.aliases, label)
    }
    left, right = re.escape(delimiter[0]), re.escape(delimiter[-1])
    joiners = " -" if delimiter == "&" else " &-"
    # A user's own labels may hold digits or underscores, which other tags may not.
    body = "|".join(
        [rf"[^\W\d_](?:[^\W\d_]|[{joiners}]){{0,39}}", *(re.escape(each) for kind in lists.values() for each in kind)]
    )
    text = re.sub(rf"{left}/(?:{body}){right}", " ", _as_plain_tags(text, delimiter, known), flags=re.IGNORECASE)
    if delimiter in ("<>", "[]"):
        text = re.sub(rf"{left}(?:/?[^\W\d_][\w &-]{{0,39}}|/)?\Z", "", text)  # a tag that the token limit cut short
    elif (cut := re.search(rf"\s{left}(\w[\w -]*|)\Z", text)) and any(
        name.startswith(label_key(cut[1])) for name in known
    ):
        text = text[: cut.start()]
    # Not after a Latin letter, as in an address; scripts without spaces put a tag straight after a word.
    tag = rf"(?:\*\*)?(?<![a-z0-9]){left}({body}){right}:?(?:\*\*(?!\w))?"
    leading, *rest = re.split(tag, text, flags=re.IGNORECASE)
    spans = [_spoken(span) for span in (leading.strip().removeprefix(delimiter[0]), *rest[1::2])]
    concepts = [
        Concept(*known.get(label_key(name), (name.strip(), "unknown" if lists else "free")), span)
        for name, span in zip(rest[::2], spans[1:], strict=True)
    ]
    return " ".join(filter(None, spans)), concepts


def _as_plain_tags(text: str, delimiter: str, known: Container[str]) -> str:
    """Respell `<strategy: A>`, `<strategy>A</strategy>`, `<strategy> A "…"` and `<A, B>`, where A and B are listed."""
    left, right = re.escape(delimiter[0]), re.escape(delimiter[-1])
    kind, names = "(?:emotion|strategy|topic|concept)", r"(\w[\w ,&-]{0,99}?)"

    def respelled(found: re.Match[str]) -> str:
        parts = [part.strip() for part in found[1].split(",")]
        are_listed = all(label_key(part) in known for part in parts)
        return "".join(f"{delimiter[0]}{part}{delimiter[-1]}" for part in parts) if are_listed else found[0]

    for form in (rf"{left}(?:{kind}: *)?{names}{right}", rf'{left}{kind}{right} *{names}(?= *(?:["“]|{left}/))'):
        text = re.sub(form, respelled, text, flags=re.IGNORECASE)
    return text


def _instructions(lists: Lists) -> str:
    sentences = (f"The {TITLES[kind]} are {defined(labels)}." for kind, labels in lists.items())
    return OFFER.format(lists=" ".join(sentences)) if lists else INVENT


def _request(lists: Lists, delimiter: str) -> str:
    *kinds, last = ["concept" if kind == "extra" else kind for kind in lists] or ["concept"]
    shape = " ".join(f'{delimiter[0]}{kind}{delimiter[-1]} "..."' for kind in [*kinds, last, last][:2])
    return REQUEST.format(kinds=f"{', '.join(kinds)} or {last}" if kinds else last, shape=shape)


def _spoken(span: str) -> str:
    """A span without the form's quotes, of which the token limit may have cut the second."""
    span = " ".join(span.split())
    quoted = re.fullmatch(r'["“]([^"“”]*)(?:["”],?)?', span)
    return quoted[1].removeprefix("...") if quoted else span
