"""DQN over strategies (straQ*, Wang et al., 2025). The responder is frozen, and may be on any back end."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from harness import Label, Message, Speech, Training, Turn, rl
from harness.methods.tosca import choices, planner_prompt, responder_prompt


async def train(training: Training) -> None:
    options: rl.PlannerOptions = training.options
    planner = rl.Planner(training, planner_prompt, choices(training.strategies))

    async def reply(turn: Turn, choice: rl.Choice) -> rl.Action:
        prompt = partial(responder_prompt, options=training.method_options)
        action = await frozen_reply(training, turn, choice.strategy, prompt)
        return replace(action, measures={"mean_q": choice.best_value})

    async def act(turns: Sequence[Turn], explores: bool) -> list[Awaitable[rl.Action]]:
        chosen = planner.choose(turns, options.epsilon(iterations.step) if explores else 0)
        return list(map(reply, turns, chosen))

    async with rl.Iterations(training, act, planner) as iterations:
        for step in iterations:
            for played in await iterations.collect():
                planner.remember(played.turn, played.action.strategy, played.reward, played.following)
            await iterations.end(*update(planner, options.dqn.gamma), {"epsilon": options.epsilon(step)})


def update(planner: rl.Planner, gamma: float) -> list[dict[str, float]]:
    """Move Q(s, a) towards r + gamma * max Q_target(s', a'), on batches from replay. Returns what to log."""
    return [
        planner.update(batch, rl.td_targets(batch.rewards, planner.next_values(batch), batch.done, gamma))
        for batch in planner.batches()
    ]


async def frozen_reply(
    training: Training,
    turn: Turn,
    strategy: Label,
    prompt: Callable[[Turn, Label], list[Message]],
    temperature: float | None = None,
) -> rl.Action:
    """What the responder says under a strategy. Without a `temperature`, it decodes as in evaluation."""
    responder, tokens = training.model("responder", turn.id), training.options.reply_tokens
    seen = responder.fit(training.present(turn, "responder"))  # which tells its reader the turn
    read = await responder.fill(prompt(seen, strategy), response=Speech(), max_tokens=tokens, temperature=temperature)
    done = read.completion
    return rl.Action(read.response, strategy, done.tokens, done.stop_reason == "length", faults=read.faults)
