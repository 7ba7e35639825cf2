"""The floor that ignores the conversation. On BLEU it outscores some published systems."""

from collections import Counter

from harness import Context, Reply, Setup, Turn, method

REPLY = (
    "I understand how you feel. I think it is a good idea to talk to someone, and I hope that you are able to do that."
)


async def commonest(setup: Setup) -> Reply:
    examples = setup.training_examples()
    replies = Counter(example.reference for example in examples)
    strategies = Counter(example.strategy for example in examples if example.strategy)
    return Reply(
        max(replies, key=replies.__getitem__, default=""), max(strategies, key=strategies.__getitem__, default=None)
    )


@method("constant", setup=commonest, floor=True)
async def constant(turn: Turn, ctx: Context) -> Reply:
    """One fixed, untuned reply, with the training split's commonest strategy."""
    # The fixed reply is English, and would set no floor in another language.
    return Reply(REPLY if turn.language == "English" else ctx.shared.response, ctx.shared.strategy)
