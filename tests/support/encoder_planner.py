"""A plugin file, as an outsider would write it: an encoder with a linear head learns to pick the strategy."""

import random

from harness import Reply, Role, derive_seed, method, rl, trainer


@trainer("label", options=rl.SupervisedOptions, distributed=True)
async def label(training):
    """Cross-entropy on the corpus's strategies."""
    import torch

    options, encoder = training.options, training.encoder("planner")
    encoder.add_head(training.strategies, training.seed)
    optimiser = rl.Optimiser(encoder.parameters(), options.learning_rate)
    examples = [example for example in training.examples("train") if example.strategy]

    def task(batch):
        texts = [encoder.tokens(example.turn.transcript()) for example in batch]
        gold = torch.tensor([training.strategies.index(example.strategy) for example in batch], device=encoder.device)

        def loss(rows):
            logits = encoder.logits([texts[row] for row in rows])
            return torch.nn.functional.cross_entropy(logits, gold[rows], reduction="sum") / len(batch)

        return encoder, texts, options, loss

    with rl.Steps(training, options, options.epochs, {"planner": optimiser}, {"planner": encoder}) as steps:
        for step in steps:
            batch = random.Random(derive_seed(training.seed, step)).sample(examples, options.batch_size)
            record = optimiser.update(*task(batch))
            if steps.validates(step):
                record["validation_loss"] = rl.totals(*task(rl.held_out(training, options)))["loss"]
            steps.end(step, record)


@method("encoder-planner", roles={"planner": Role("Picks the strategy.", needs=("encoder",))}, trainer="label")
async def encoder_planner(turn, ctx):
    """The trained head picks the strategy."""
    scores = await ctx.model("planner").score_choices(turn.transcript(), turn.strategies)
    return Reply("I see.", turn.strategies[scores.index(max(scores))])
