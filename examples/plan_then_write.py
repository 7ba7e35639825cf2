"""A two-model method with an option and a trainer: a fine-tuned planner picks a strategy for any responder.

harness run --plugin examples/plan_then_write.py --method plan-then-write --task sample --set train.steps=4
"""

import random

from harness import Context, Message, Options, Reply, Role, Speech, Training, Turn, method, option, trainer

PLANNER = Role("Scores the strategies.", needs=("choices", "weights"), default="HuggingFaceTB/SmolLM2-135M-Instruct")


class WriteOptions(Options):
    tone: str = option("warm", "The tone to ask the responder for.")


class TrainOptions(Options):
    steps: int = option(100, "Updates of the planner.", ge=1)
    batch_size: int = option(4, "Turns in an update.", ge=1)
    learning_rate: float = option(2e-4, "Adam's learning rate.", gt=0)


def planner_prompt(turn: Turn) -> list[Message]:
    """Training and evaluation build the prompt with this one function."""
    return turn.messages(request=f"Name your next strategy: {', '.join(turn.strategies)}.")


@trainer("imitate", options=TrainOptions, budget=lambda options: f"{options.steps} steps")
async def imitate(training: Training) -> None:
    """Teach the planner the corpus's strategies, by cross-entropy over their scores."""
    import torch  # not at the top, which would slow every command

    from harness.nn import Span

    options, draws = training.options, random.Random(training.seed)
    planner = training.network("planner").fork(lora_rank=8, seed=training.seed)
    optimiser = torch.optim.Adam(planner.parameters().values(), options.learning_rate)
    choices = [planner.tokens(strategy) for strategy in training.strategies]
    examples = [example for example in training.examples("train") if example.strategy]
    with training.steps(options.steps) as log:
        for step in range(1, options.steps + 1):
            batch = draws.choices(examples, k=options.batch_size)
            turns = [training.present(example.turn, "planner") for example in batch]
            prompts = [planner.encode(planner_prompt(turn), max(map(len, choices))) for turn in turns]
            scores = planner.mean_logits([Span(prompt, choice) for prompt in prompts for choice in choices])
            gold = torch.tensor([training.strategies.index(example.strategy) for example in batch])
            loss = torch.nn.functional.cross_entropy(scores.view(len(batch), -1), gold.to(scores.device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            log(step, {"loss": loss.item()})
    planner.save(training.checkpoint / "planner")  # the method's planner is loaded from here


@method("plan-then-write", options=WriteOptions, roles={"planner": PLANNER}, trainer="imitate")
async def plan_then_write(turn: Turn, ctx: Context) -> Reply:
    """A small trained model picks the strategy, and the responder writes under it."""
    planner = ctx.model("planner")
    scores = await planner.score_choices(planner_prompt(planner.fit(turn)), turn.strategies)
    strategy = turn.strategies[scores.index(max(scores))]
    request = f"Reply briefly in a {ctx.options.tone} tone, and {strategy.definition or strategy}."
    answer = await ctx.fill(turn.messages(turn.persona, request), response=Speech())
    return Reply(answer.response, strategy)
