"""Can the pretrained planner learn a policy that depends on the state?

A state is a real ESConv user message with its stated emotion. The reward is synthetic: 5 for one strategy if that
emotion is depression or sadness, 5 for another if it is not, and otherwise 0. Each episode is one turn.
"""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.workload import load_task
from harness import Example, Training
from harness.backends.hub import silence_loading
from harness.backends.transformers import TransformersBackend, TransformersOptions
from harness.core import console
from harness.core.options import assignments, parse
from harness.engine.engine import Engine
from harness.methods.tosca import ToscaOptions, choices, planner_prompt
from harness.nn import Network
from harness.rl import PlannerOptions, means
from harness.rl.planner import Planner, transition
from harness.runs.resolve.profiles import PROFILES
from harness.trainers.dqn.loop import update

LOW_MOOD = ("depression", "sadness")
RIGHT_STRATEGY = {True: 2, False: 5}
REWARD = 5.0
# A quarter of the default batch, with each turn replayed as often.
SMALL = {"train.iterations": 60, "train.turns_per_iteration": 16, "train.dqn.batch_size": 16}


@dataclass(frozen=True)
class State:
    tokens: list[int]
    right: int


def states_of(examples: Sequence[Example], network: Network) -> list[State]:
    states = []
    for example in examples:
        said = tuple(each for each in example.turn.history if each.speaker == "user")[-1:]
        prompt = planner_prompt(replace(example.turn, history=said, description=None), ToscaOptions())
        states.append(State(network.encode(prompt, 8), RIGHT_STRATEGY[example.turn.emotion in LOW_MOOD]))
    return states


def greedy(planner: Planner, states: Sequence[State]) -> list[int]:
    return [values.index(max(values)) for values in planner.values([state.tokens for state in states])]


def accuracy(planner: Planner, states: Sequence[State]) -> float:
    return fmean(chosen == state.right for chosen, state in zip(greedy(planner, states), states, strict=True))


def learn(planner: Planner, states: Sequence[State], options: PlannerOptions, seed: int) -> None:
    dice = random.Random(seed)
    for step in range(1, options.iterations + 1):
        drawn = dice.sample(states, options.turns_per_iteration)
        actions = [
            dice.randrange(len(planner.choices)) if dice.random() < options.epsilon(step) else best
            for best in greedy(planner, drawn)
        ]
        rewards = [REWARD * (action == state.right) for state, action in zip(drawn, actions, strict=True)]
        planner.replay.transitions.extend(
            map(transition, (each.tokens for each in drawn), actions, rewards, repeat(()))
        )
        record = means(update(planner, options.dqn.gamma))
        console.say(f"{step}/{options.iterations} reward {fmean(rewards):.2f}, loss {record.get('dqn_loss', 0):.2f}")


def main(
    seeds: Annotated[list[int] | None, typer.Option("--seed", help="By default 0, 1 and 2.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", help="train.* settings.")] = None,
    model: str = PROFILES["quick"].models["responder"],
    data_dir: Annotated[Path | None, typer.Option(envvar="HARNESS_DATA")] = None,
) -> None:
    """Train the planner on a synthetic reward, and give its accuracy on a turn from each validation dialogue."""
    silence_loading()
    options = parse(PlannerOptions, "train.", SMALL | assignments(settings or [], "--set"))
    dataset, backend = load_task("esconv", data_dir), TransformersBackend(model, TransformersOptions())
    base = backend.network()
    train = states_of(dataset.select("train", None, 2), base)
    held_out = states_of(dataset.select("validation", None, 1), base)
    constant = max(fmean(state.right == right for state in held_out) for right in RIGHT_STRATEGY.values())
    console.show(f"{len(held_out)} held-out states, on which the best constant policy scores {constant:.2f}.")
    for seed in seeds or (0, 1, 2):
        started = time.monotonic()
        engine = Engine({"planner": backend, "responder": backend}, seed=seed)
        with TemporaryDirectory() as folder:
            training = Training(dataset, engine, Path(folder), options, ToscaOptions(history=1), None)
            planner = Planner(training, planner_prompt, choices(training.strategies))
            learn(planner, train, options, seed)
        console.show(
            f"Seed {seed}: accuracy {accuracy(planner, held_out):.3f} after {planner.optimiser.updates} updates of "
            f"{options.dqn.batch_size} at {options.dqn.learning_rate}, in {time.monotonic() - started:.0f} s."
        )


if __name__ == "__main__":
    typer.run(main)
