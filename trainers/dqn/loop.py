"""DQN over strategies (straQ*, Wang et al., 2025). The responder is frozen, and may be on any back end."""

from collections.abc import Sequence

from harness import Speech, Training, Turn, gather, rl
from harness.methods.tosca import choices, planner_prompt, responder_prompt


async def train(training: Training) -> None:
    options: rl.PlannerOptions = training.options
    planner = rl.Planner(training, planner_prompt, choices(training.strategies))

    async def reply(turn: Turn, choice: rl.Choice) -> rl.Action:
        responder = training.model("responder", turn.id)
        seen = responder.fit(training.present(turn, "responder"))  # which tells its reader the turn
        prompt = responder_prompt(seen, choice.strategy, training.method_options)
        read = await responder.fill(prompt, response=Speech(), max_tokens=options.reply_tokens)
        tokens, cut_off = read.completion.tokens, read.completion.stop_reason == "length"
        measures = {"mean_q": choice.best_value}
        return rl.Action(read.response, choice.strategy, tokens, cut_off, measures=measures, faults=read.faults)

    async def act(turns: Sequence[Turn], explores: bool) -> list[rl.Action]:
        chosen = planner.choose(turns, options.epsilon(iterations.step) if explores else 0)
        return await gather(map(reply, turns, chosen))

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
