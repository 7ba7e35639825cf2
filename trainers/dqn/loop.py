"""DQN over strategies (straQ*, Wang et al., 2025). The responder is frozen, and may be on any back end."""

from collections.abc import Sequence

from harness import Training, Turn, clean_reply, gather, rl
from harness.methods.tosca import choices, planner_prompt, responder_prompt


async def train(training: Training) -> None:
    options: rl.PlannerOptions = training.options
    planner = rl.Planner(training, planner_prompt, choices(training.strategies))

    async def reply(turn: Turn, choice: rl.Choice) -> rl.Action:
        prompt = responder_prompt(training.present(turn, "responder"), choice.strategy, training.method_options)
        written = await training.model("responder", turn.id).generate(prompt, max_tokens=options.reply_tokens)
        response, cut_off = clean_reply(written.text, turn.strategies), written.stop_reason == "length"
        return rl.Action(response, choice.strategy, written.tokens, cut_off, measures={"mean_q": choice.best_value})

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
