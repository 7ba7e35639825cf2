"""Evaluate by whole conversations between a method and the simulated user."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.core.errors import CallError, HarnessError
from harness.core.hashing import digest
from harness.core.options import Options
from harness.core.records import Ending, Example, Sample
from harness.data.dataset import Dataset
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.environments.simulation import Episode, Simulator
from harness.runs.generation import Player, floor_methods, generate, leave_out, prepare_method, singly
from harness.runs.method import MethodSpec
from harness.runs.results.folder import RunFolder
from harness.runs.results.schema import Floors


def evaluated(dataset: Dataset, split: str, limit: int | None) -> tuple[list[Example], int]:
    """The turns to answer, or the openings of the conversations to play, and how many the split has."""
    if not dataset.options.simulate:
        return dataset.select(split, limit, dataset.options.turns_per_dialogue), len(dataset.examples(split))
    simulator = Simulator(dataset, split, dataset.options.simulator)
    taken = set(sorted(simulator.dialogue_ids, key=digest)[:limit])
    openings = [Example(simulator.turn(simulator.open(id, id)), "") for id in simulator.dialogue_ids if id in taken]
    return openings, len(simulator.dialogue_ids)


async def prepare_player(
    method: MethodSpec, options: Options, engine: Engine, dataset: Dataset, split: str, checkpoint: Path | None = None
) -> Player:
    answer = await prepare_method(method, options, engine, dataset, checkpoint)
    if not dataset.options.simulate:
        return singly(answer)
    simulator = Simulator(dataset, split, dataset.options.simulator)

    async def converse(opening: Example) -> list[Sample]:
        samples = []
        state: dict[str, Any] = {}
        outcome: Episode | Ending = simulator.open(opening.turn.dialogue, opening.turn.dialogue)
        while isinstance(outcome, Episode):
            sample = await answer(Example(simulator.turn(outcome), ""), state)
            user = Trace(sample.id)
            outcome = await simulator.step(Model(engine, "simulator", user), outcome, sample.response)
            faults = [f"simulator_{flag}" for flag in user.flags | ({"silence"} if outcome == "silence" else set())]
            samples.append(
                replace(
                    sample,
                    flags=tuple(sorted([*sample.flags, *faults])),
                    simulator_calls=tuple(call for call in user.calls if call),
                    ending=None if isinstance(outcome, Episode) else outcome,
                )
            )
        return samples

    return converse


async def simulate_floors(
    engine: Engine, dataset: Dataset, split: str, openings: list[Example], folder: RunFolder
) -> Floors:
    """The user reacts to what it is told, so each floor needs conversations of its own."""
    played = []
    for floor in floor_methods():
        prepare = partial(prepare_player, floor, floor.options(), engine, dataset, split)
        try:
            await generate(prepare, openings, folder.floor_file(floor.name), True, f"Simulating {floor.name}")
        except Exception as error:
            cause = error.__cause__ or error
            if isinstance(error, HarnessError) and (isinstance(cause, CallError | OSError) or cause is error):
                raise  # the simulator's failure, or the disk's
            leave_out(floor, cause)
        else:
            played.append(floor.name)
    return Floors(replies={}, simulated=played)
