"""REINFORCE (Williams, 1992) with the batch's mean reward as its baseline: a whole trainer, and its method.

harness run --plugin examples/reinforce.py --method reinforce --task sample
"""

from functools import partial

from torch import Tensor

from harness import Context, Message, Reply, Role, Speech, Training, Turn, method, option
from harness.rl import Actor, ActorOptions, Iterations, rl_trainer


class ReinforceOptions(ActorOptions):
    baseline: bool = option(True, "Subtract the batch's mean reward, which steadies the gradient.")


def prompt(turn: Turn) -> list[Message]:
    """Training and evaluation share it."""
    return turn.messages(turn.persona, "Reply to me in one or two sentences.")


def reinforce_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """A loss for each reply, from log_probs [replies, tokens] and advantages [replies]."""
    return -advantages * log_probs.sum(dim=1)


@rl_trainer("reinforce", options=ReinforceOptions)
async def train(training: Training) -> None:
    """Make the replies that earned more than the others likelier."""
    options = training.options
    actor = Actor(training, options.learning_rate, options.temperature)
    async with Iterations(training, partial(actor.act, prompt), actor) as iterations:
        for _ in iterations:
            replies = actor.batch(await iterations.collect())
            advantages = replies.rewards - (replies.rewards.mean() if options.baseline else 0)
            await iterations.end(actor.update(replies, reinforce_loss, advantages))


@method("reinforce", trainer="reinforce", roles={"responder": Role("Is trained.", needs=("generate", "weights"))})
async def reinforce(turn: Turn, ctx: Context) -> Reply:
    """A responder trained by REINFORCE."""
    answer = await ctx.fill(prompt(turn), response=Speech())
    return Reply(answer.response)
