"""The floor that ignores the conversation. On BLEU it outscores some published systems."""

from collections import Counter

from harness import Context, Reply, Setup, Turn, method

REPLY = (
    "I understand how you feel. I think it is a good idea to talk to someone, and I hope that you are able to do that."
)


async def commonest_strategy(setup: Setup) -> str | None:
    counts = Counter(example.strategy for example in setup.training_examples() if example.strategy)
    return counts.most_common(1)[0][0] if counts else None


@method("constant", setup=commonest_strategy, floor=True)
async def constant(turn: Turn, ctx: Context) -> Reply:
    """One fixed, untuned reply, with the training split's commonest strategy."""
    return Reply(REPLY, strategy=ctx.shared)
