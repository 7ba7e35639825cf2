"""ToSCA (arXiv:2608.21969): a planner picks a strategy by its Q value, and a responder writes under it.

The trainer uses these same prompts. They hold what the paper's do, in our words and in another order:
the fixed text comes first, so that turns share their first tokens. Checkpoints of every format were trained on them,
so they must not change.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from harness import ConfigError, Context, Label, Message, Reply, Role, Speech, Turn, match_label, method, option
from harness.methods._prompts import SHORT_HISTORY, ReadsRecent, recent
from harness.rl import reply_prompt

PLANNER_ROLE = "Choose the best strategy for the assistant's next message from these options:\n{options}"
PLANNER_REQUEST = "Which number?"
PLANNER = Role("Gives each strategy a Q value.", needs=("choices", "weights"), default="responder")


class ToscaOptions(ReadsRecent):
    without: Literal["high-level", "low-level", "im"] | None = option(
        None, "An ablation: no planner, a frozen responder, or no intrinsic reward.", omit_default=True
    )
    strategy: str | None = option(
        None, "With --checkpoint: always this strategy, or `random`, in the planner's place.", omit_default=True
    )


def choices(strategies: Sequence[Label]) -> list[str]:
    """The strings whose mean logits are the Q values."""
    if not strategies:
        raise ConfigError("A planner chooses among a task's strategies, and this task has none.")
    return [f"({number})" for number in range(1, len(strategies) + 1)]


def planner_prompt(turn: Turn, options: ReadsRecent) -> list[Message]:
    listed = "\n".join(map(" ".join, zip(choices(turn.strategies), turn.strategies, strict=True)))
    return [
        Message(role="system", content=PLANNER_ROLE.format(options=listed)),
        Message(role="user", content=f"{recent(turn, options).transcript()}\n\n{PLANNER_REQUEST}"),
    ]


def responder_prompt(turn: Turn, strategy: Label | None, options: ReadsRecent) -> list[Message]:
    return reply_prompt(recent(turn, options), strategy)


async def q_values(turn: Turn, ctx: Context) -> list[float]:
    planner = ctx.model("planner")
    return await planner.score_choices(planner_prompt(planner.fit(turn), ctx.options), choices(turn.strategies))


async def plan(turn: Turn, ctx: Context) -> Label:
    values = await q_values(turn, ctx)
    return turn.strategies[values.index(max(values))]


def imposed(turn: Turn, name: str) -> Label:
    """The strategy of that name or, for `random`, one that depends on nothing but the turn's id."""
    choices(turn.strategies)
    if name.lower() == "random":
        return random.Random(turn.id).choice(turn.strategies)
    if label := match_label(name, turn.strategies):
        return label
    raise ConfigError(f"method.strategy must be random, or one of the task's: {', '.join(turn.strategies)}.")


async def respond(turn: Turn, ctx: Context, strategy: Label | None) -> Reply:
    answer = await ctx.fill(responder_prompt(turn, strategy, ctx.options), response=Speech())
    return Reply(answer.response, strategy)


@method(
    "tosca",
    options=ToscaOptions,
    roles={
        "responder": Role("Writes the reply under the chosen strategy.", needs=("generate", "weights")),
        "planner": replace(PLANNER, unless="method.without=high-level"),
    },
    trainer="tosca",
    presets=SHORT_HISTORY,
    values=q_values,
)
async def tosca(turn: Turn, ctx: Context) -> Reply:
    """A DQN planner chooses the strategy, and a PPO responder writes the reply."""
    if ctx.options.strategy:
        return await respond(turn, ctx, imposed(turn, ctx.options.strategy))
    return await respond(turn, ctx, None if ctx.options.without == "high-level" else await plan(turn, ctx))
