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

PLANNER_ROLE = "You choose the strategy for an assistant's next message. The options are:\n{options}"
PLANNER_REQUEST = "Which option fits best now? Answer with its number."
RESPONDER_ROLE = (
    "You are the assistant in a conversation. Answer the user as a caring person would, in a sentence or two."
)
RESPONDER_REQUEST = "(Reply briefly. Strategy: {strategy}.)"


class ToscaOptions(Options):
    planner_history: int | None = option(None, "How many of the latest utterances the planner reads.", ge=1)


def choices(strategies: Sequence[Label]) -> list[str]:
    """The strings whose mean logits are the Q values."""
    if not strategies:
        raise ConfigError("ToSCA plans over a task's strategies, and this task has none.")
    return [f"({number})" for number in range(1, len(strategies) + 1)]


def planner_prompt(turn: Turn, options: ToscaOptions) -> list[Message]:
    if options.planner_history:
        query = max((at for at, said in enumerate(turn.history) if said.speaker == "user"), default=0)
        turn = replace(turn, omitted=max(turn.omitted, min(query, len(turn.history) - options.planner_history)))
    listed = "\n".join(map(" ".join, zip(choices(turn.strategies), turn.strategies, strict=True)))
    return [
        Message(role="system", content=PLANNER_ROLE.format(options=listed)),
        Message(role="user", content=f"{turn.transcript()}\n\n{PLANNER_REQUEST}"),
    ]


def responder_prompt(turn: Turn, strategy: Label) -> list[Message]:
    described = f"{strategy}, that is, {strategy.definition}" if strategy.definition else strategy
    return turn.messages(RESPONDER_ROLE, RESPONDER_REQUEST.format(strategy=described))


@method(
    "tosca",
    options=ToscaOptions,
    roles={
        "responder": Role("Writes the reply under the chosen strategy.", needs=("generate", "weights")),
        "planner": Role("Gives each strategy a Q value.", needs=("choices", "weights"), default="responder"),
    },
    trainer="tosca",
    presets={"profile=quick": {"method.planner_history": 2}},
)
async def tosca(turn: Turn, ctx: Context) -> Reply:
    """A DQN planner chooses the strategy, and a PPO responder writes the reply."""
    planner = ctx.model("planner")
    values = await planner.score_choices(planner_prompt(planner.fit(turn), ctx.options), choices(turn.strategies))
    strategy = turn.strategies[values.index(max(values))]
    completion = await ctx.generate(responder_prompt(turn, strategy))
    return Reply(clean_reply(completion.text, turn.strategies), strategy)
