"""ToSCA (arXiv:2608.21969): a planner picks a strategy by its Q value, and a responder writes under it.

The trainer uses these same prompts. They hold what the paper's do, in our words and in another order:
the fixed text comes first, so that turns share their first tokens.
"""

from collections.abc import Sequence
from dataclasses import replace

from harness import (
    ConfigError,
    Context,
    Label,
    Message,
    Options,
    Reply,
    Role,
    Turn,
    clean_reply,
    method,
    option,
)
from harness.methods._prompts import chat

PLANNER_ROLE = "Choose the best strategy for the assistant's next message from these options:\n{options}"
PLANNER_REQUEST = "Which number?"
RESPONDER_REQUEST = "Reply to me in one or two sentences, and {definition} ({strategy})."


class ToscaOptions(Options):
    history: int | None = option(None, "How many of the latest utterances both levels read; by default all.", ge=1)


def choices(strategies: Sequence[Label]) -> list[str]:
    """The strings whose mean logits are the Q values."""
    if not strategies:
        raise ConfigError("ToSCA plans over a task's strategies, and this task has none.")
    return [f"({number})" for number in range(1, len(strategies) + 1)]


def planner_prompt(turn: Turn, options: ToscaOptions) -> list[Message]:
    listed = "\n".join(map(" ".join, zip(choices(turn.strategies), turn.strategies, strict=True)))
    return [
        Message(role="system", content=PLANNER_ROLE.format(options=listed)),
        Message(role="user", content=f"{_recent(turn, options).transcript()}\n\n{PLANNER_REQUEST}"),
    ]


def responder_prompt(turn: Turn, strategy: Label, options: ToscaOptions) -> list[Message]:
    request = RESPONDER_REQUEST.format(definition=strategy.definition or "follow this strategy", strategy=strategy)
    return chat(_recent(turn, options), request)


def _recent(turn: Turn, options: ToscaOptions) -> Turn:
    """Shorten the history, but never past the user's latest utterance."""
    if options.history is None:
        return turn
    query = max((at for at, said in enumerate(turn.history) if said.speaker == "user"), default=0)
    return replace(turn, omitted=max(turn.omitted, min(query, len(turn.history) - options.history)))


async def q_values(turn: Turn, ctx: Context) -> list[float]:
    planner = ctx.model("planner")
    return await planner.score_choices(planner_prompt(planner.fit(turn), ctx.options), choices(turn.strategies))


@method(
    "tosca",
    options=ToscaOptions,
    roles={
        "responder": Role("Writes the reply under the chosen strategy.", needs=("generate", "weights")),
        "planner": Role("Gives each strategy a Q value.", needs=("choices", "weights"), default="responder"),
    },
    trainer="tosca",
    presets={"profile=quick": {"method.history": 1}},
    values=q_values,
)
async def tosca(turn: Turn, ctx: Context) -> Reply:
    """A DQN planner chooses the strategy, and a PPO responder writes the reply."""
    values = await q_values(turn, ctx)
    strategy = turn.strategies[values.index(max(values))]
    completion = await ctx.generate(responder_prompt(turn, strategy, ctx.options))
    return Reply(clean_reply(completion.text, turn.strategies), strategy)
