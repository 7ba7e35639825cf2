"""RAG as in the CoCT paper: retrieve concepts with their definitions by E5, and reply with them in the prompt.

It retrieves no dialogues. The paper gives RAG no accuracy; we take the best-ranked strategy as its prediction.
"""

from dataclasses import dataclass
from operator import mul
from typing import Literal

from harness import Concept, ConfigError, Context, Label, Options, Reply, Role, Setup, Turn, gather, method, option
from harness.methods._prompts import RESPONSE, aside, defined

REQUEST = "In your next message, use {documents}."


class RagOptions(Options):
    top_k: int = option(1, "How many documents go into the prompt.", ge=1)
    corpus: Literal["strategies", "all"] = option("strategies", "What to search; all adds emotions and topics.")
    query_prefix: str = option("query: ", "What E5 needs before a query. Other retrievers may need none.")
    passage_prefix: str = option("passage: ", "What E5 needs before a document.")


@dataclass(frozen=True)
class Document:
    label: Label
    type: str
    vector: list[float]


async def embed_documents(setup: Setup) -> list[Document]:
    lists = {"strategy": setup.strategies}
    if setup.options.corpus == "all":
        lists |= {"emotion": setup.emotions, "topic": setup.topics}
    if not any(lists.values()):
        wider = " To retrieve its emotions and topics, set method.corpus=all." if setup.emotions or setup.topics else ""
        raise ConfigError(f"RAG retrieves strategies, and this task has none.{wider or ' Choose a task with some.'}")

    async def embed(label: Label, kind: str) -> Document:
        text = setup.options.passage_prefix + f"{label}: {label.definition}".removesuffix(": ")
        return Document(label, kind, await setup.model("retriever").embed(text))

    return await gather(embed(label, kind) for kind, labels in lists.items() for label in labels)


@method(
    "rag",
    options=RagOptions,
    roles={"retriever": Role("Embeds the concepts and the query.", needs=("embed",), default="intfloat/e5-large-v2")},
    setup=embed_documents,
    presets={"profile=quick": {"models.retriever.name": "intfloat/e5-small-v2"}},
)
async def rag(turn: Turn, ctx: Context) -> Reply:
    """Retrieve the strategy nearest to the user's message, then reply with its definition."""
    asked = turn.query or turn.description or ""
    if not asked:
        ctx.flag("no_query")
    query = await ctx.model("retriever").embed(ctx.options.query_prefix + asked)
    ranked: list[Document] = sorted(ctx.shared, key=lambda document: -sum(map(mul, document.vector, query)))
    found = ranked[: ctx.options.top_k]
    request = REQUEST.format(documents=defined([each.label for each in found]))
    answer = await ctx.fill(aside(turn, request), RESPONSE)
    strategy = next((document.label for document in ranked if document.type == "strategy"), None)
    concepts = [Concept(str(document.label), document.type) for document in found]
    return Reply(answer.response, strategy, concepts=concepts)
