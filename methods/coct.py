"""Chain of Conceptual Thought (Gu et al., arXiv:2510.18434): each span of the reply follows a concept tag.

The paper does not say whether it scores the tags; we never do. Its emotion tags are the agent's own, so
they are not compared with the user's. The first strategy tag is the predicted strategy.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from harness import INVALID, Context, Form, Label, Message, Options, Reply, Spans, Tagged, Turn, method, option
from harness.methods._prompts import aside, defined, shuffled

OFFER = "You tag your sentences with concepts."
DEFINED = " The strategies are {strategies}."
INVENT = "You tag your sentences with concepts of your own choice, such as an emotion, a strategy or a topic."
REQUEST = (
    "Open each sentence of your response with the {kinds} that suits it, as a tag, and chain tags to mark transitions."
)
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
    answer = await ctx.fill(prompt(turn, ctx.options), form(turn, ctx.options))
    return as_reply(answer.response, offered(turn, ctx.options))


def form(turn: Turn, options: CoctOptions) -> Form:
    return Form(response=Spans(offered(turn, options), required="strategy", delimiter=options.delimiter)).up_front()


def prompt(turn: Turn, options: CoctOptions) -> list[Message]:
    lists = offered(turn, options)
    *kinds, last = ["concept" if kind == "extra" else kind for kind in lists] or ["concept"]
    request = REQUEST.format(kinds=f"{', '.join(kinds)} or {last}" if kinds else last)
    definitions = DEFINED.format(strategies=defined(shuffled(turn.strategies, turn))) if "strategy" in lists else ""
    return aside(turn, instructions=f"{OFFER + definitions if lists else INVENT} {request}")


def as_reply(tagged: Tagged, lists: Lists) -> Reply:
    strategy = next((concept.name for concept in tagged.concepts if concept.type == "strategy"), INVALID)
    return Reply(tagged.text, strategy if "strategy" in lists else None, concepts=tagged.concepts)


def offered(turn: Turn, options: CoctOptions) -> Lists:
    of_task = {"strategy": turn.strategies, "emotion": turn.emotions, "topic": turn.topics}
    lists: dict[str, Sequence[Label]] = {
        kind: labels for kind, labels in of_task.items() if kind in options.concept_types
    }
    lists["extra"] = tuple(map(Label, options.extra_concepts))
    return {} if options.free else {kind: labels for kind, labels in lists.items() if labels}
