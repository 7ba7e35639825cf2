"""Algorithm 1 of the ToSCA paper: roll out, update the planner by DQN, update the responder by PPO."""

import time

from harness import Training
from harness.methods.tosca import choices
from harness.trainers._dqn import Planner, epsilon
from harness.trainers._options import RLOptions
from harness.trainers._policy import Policy
from harness.trainers._ppo import Responder
from harness.trainers._replay import Transition
from harness.trainers._rollouts import FLAT_REWARD, Rollouts
from harness.trainers._snapshots import Snapshots

MAX_SATISFACTION = 5


async def train(training: Training) -> None:
    options: RLOptions = training.options
    option_strings = choices(training.strategies)
    held_out = training.examples("validation", options.validation_turns) if options.validation_turns else []

    planner = Planner(training.network("planner"), option_strings, options, training.seed)
    responder = Responder(training.network("responder"), options, training.seed)
    rollouts = Rollouts(training, Policy(training, planner, responder))
    snapshots = Snapshots(
        training.checkpoint,
        parts={**planner.parts, **responder.parts, "rollouts": rollouts},
        trained={"planner": planner.network, "responder": responder.actor},
    )

    done = snapshots.restore()
    with training.steps(options.iterations, done) as log:
        for step in range(done + 1, options.iterations + 1):
            started = time.monotonic()
            turns, record = await rollouts.collect(epsilon(step, options))
            record |= planner.learn(
                [Transition(turn.action.state, turn.action.strategy, turn.reward, turn.next_state) for turn in turns]
            )
            if turns:
                record |= responder.learn([turn.action.span for turn in turns], [turn.reward for turn in turns])
            record["epsilon"] = epsilon(step, options)
            record["turns_per_second"] = options.turns_per_iteration / (time.monotonic() - started)

            is_last = step == options.iterations
            if is_last or (held_out and step % options.validate_every == 0):
                record |= await rollouts.validate([example.turn for example in held_out]) if held_out else {}
                snapshots.offer(step, record.get("validation_reward"))
            log(step, record)
            if is_last or step % options.save_every == 0:
                snapshots.save(step)
            if FLAT_REWARD in rollouts.concerns():
                training.warn(FLAT_REWARD)

    snapshots.publish()
    for concern in [*rollouts.concerns(), *_planner_concerns(planner, options)]:
        training.note(concern)
    how = "the last" if snapshots.best_reward is None else f"the best on {len(held_out)} validation turns"
    training.note(f"The weights are from iteration {snapshots.best_step} of {options.iterations}, {how}.")


def _planner_concerns(planner: Planner, options: RLOptions) -> list[str]:
    if not planner.optimiser.updates:
        return ["The planner was never updated: the replay never held train.dqn.batch_size turns."]
    states = [transition.state for transition in planner.replay.transitions][-options.turns_per_iteration :]
    mean_q = sum(map(max, planner.values(states))) / len(states)
    if mean_q * (1 - options.dqn.gamma) > MAX_SATISFACTION:
        ceiling = MAX_SATISFACTION / (1 - options.dqn.gamma)
        return [
            f"Mean Q ended at {mean_q:.1f}, above the {ceiling:.1f} that any policy can earn: it has not converged."
        ]
    return []
