"""Algorithm 1 of the ToSCA paper: roll out, update the planner by DQN, update the responder by PPO.

With one level left out, it is the DQN or the PPO baseline.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from harness import Sampling, Training
from harness.methods.tosca import choices
from harness.rl.actor import Move, Policy
from harness.rl.critic import Responder
from harness.rl.planner import Planner, epsilon
from harness.rl.replay import Transition
from harness.rl.rollouts import Rollouts, Step
from harness.rl.sampler import Sampler
from harness.rl.snapshots import Restorable, Trained
from harness.rl.steps import Steps


async def train(training: Training, plans: bool, responds: bool) -> None:
    options = training.options
    option_strings = choices(training.strategies) if plans else []
    rollouts = Rollouts(training)
    planner = Planner(training.network("planner"), option_strings, options, training.seed) if plans else None
    responder = Responder(training.network("responder"), options, training.seed) if responds else None
    sampler = Sampler(training, responder.actor) if responder else None
    policy = Policy(training, planner, sampler)

    parts: dict[str, Restorable] = {"rollouts": rollouts}
    trained: dict[str, Trained] = {}
    if planner:
        parts, trained["planner"] = parts | planner.parts, planner.network
    if responder:
        parts, trained["responder"] = parts | responder.parts, responder.actor

    as_evaluated = replace(training.sampling, max_tokens=options.reply_tokens)
    # No top-k or top-p: PPO's ratio assumes that tokens came from the full distribution.
    sampling = Sampling(options.reply_tokens, options.ppo.temperature) if responder else as_evaluated

    async def sync() -> None:
        if sampler and responder:
            await sampler.sync(responder.updates)

    async with sampler or nullcontext():
        with Steps(training, options, options.iterations, parts, trained) as steps:
            for step in steps:
                exploration = epsilon(step, options) if planner else 0
                await sync()
                with policy.acting():
                    turns, record = await rollouts.collect(partial(policy.act, sampling=sampling, epsilon=exploration))
                record |= sampler.record() if sampler else {}
                if planner:
                    record |= _teach_planner(training, planner, turns) | {"epsilon": exploration}
                if responder and turns:
                    spans = [turn.action.span for turn in turns if turn.action.span]
                    record |= responder.learn(spans, [turn.reward for turn in turns])
                record |= steps.speed(options.turns_per_iteration)
                if steps.validates(step):
                    await sync()
                    with policy.acting():
                        record |= await rollouts.validate(partial(policy.act, sampling=as_evaluated, epsilon=0))
                steps.end(step, record)

    for concern in [*rollouts.concerns(), *(planner.concerns() if planner and options.iterations else ())]:
        training.note(concern)
    training.note(steps.choice("iteration", len(rollouts.held_out)))


def _teach_planner(training: Training, planner: Planner, turns: Sequence[Step[Move]]) -> dict[str, Any]:
    """Its reward is satisfaction alone."""
    made = [(turn.action.choice, turn) for turn in turns if turn.action.choice]
    record = planner.learn(
        [
            Transition(choice.state, choice.index, turn.reward, planner.state(training, turn.following))
            for choice, turn in made
        ]
    )
    return record | ({"mean_q": fmean(choice.value for choice, _ in made)} if made else {})
