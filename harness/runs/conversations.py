"""Evaluate by whole conversations between a method and an environment."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from harness.backends.token_model import TokenModel
from harness.core.errors import CallError, HarnessError
from harness.core.records import SILENCE, Example, Sample, Turn
from harness.data.dataset import Dataset
from harness.engine.asking import RESPONDER
from harness.engine.backend import Backend
from harness.engine.engine import Engine
from harness.environments.environment import Environment, standard_environment
from harness.environments.simulator import EnvironmentFault, Exchange, Simulator
from harness.runs.generation import Player, floor_methods, generate, leave_out, prepare_method, singly
from harness.runs.resolve.checkpoint import Checkpoint
from harness.runs.resolve.plan import Plan
from harness.runs.results.folder import RunFolder
from harness.runs.results.schema import Floors

WORDS_PER_TOKEN = 0.75  # for a model whose tokenizer is not at hand


def evaluated(
    dataset: Dataset, split: str, limit: int | None, environment: Environment | None = None
) -> tuple[list[Example], int]:
    """The turns to answer, or the openings of the conversations to play, and how many the split has.

    The openings only name the cases. They are drawn with one fixed seed, so that all seeds of a run have the same.
    """
    if not dataset.options.simulate:
        return dataset.select(split, limit, dataset.options.turns_per_dialogue), len(dataset.examples(split))
    environment = environment or standard_environment(replays=False)
    origin = environment.spec.origin
    with origin.watched() if origin else nullcontext():  # the files that it reads to open cases are part of it
        simulator = Simulator(environment, dataset, split, dataset.options.simulator, Engine({}), limit)
    return [Example(simulator.turn(simulator.open(id, id)), "") for id in simulator.dialogue_ids], simulator.available


async def prepare_player(plan: Plan, engine: Engine, dataset: Dataset, checkpoint: Checkpoint | None = None) -> Player:
    answer = await prepare_method(plan.method, plan.method_options, engine, dataset, checkpoint)
    if not (plan.environment and dataset.options.simulate):
        return singly(answer)
    simulator = Simulator(plan.environment, dataset, plan.selection.split, dataset.options.simulator, engine)
    for role in engine.roles:
        engine.backend(role).in_conversations = True

    async def converse(opening: Example) -> list[Sample]:
        state: dict[str, Any] = {}

        async def act(turns: Sequence[Turn]) -> list[Sample]:
            samples = [await answer(Example(turn, ""), state) for turn in turns]
            if not (dataset.options.protocol and RESPONDER in plan.method.roles):
                return samples
            return [_within(each, plan.decoding.max_tokens, engine.backend(RESPONDER)) for each in samples]

        # Each conversation is played alone, so that a slow call holds no other back.
        (exchanges,) = await simulator.play([simulator.open(opening.turn.dialogue, opening.turn.dialogue)], act)
        return list(map(_as_sample, exchanges))

    return converse


def _within(sample: Sample, tokens: int, responder: Backend) -> Sample:
    """A call that also holds a label or reasoning has room for more than a protocol allows, so every reply is cut."""

    def size(words: Sequence[str]) -> float:
        is_exact = isinstance(responder, TokenModel)
        return responder.count_tokens(" ".join(words)) if is_exact else len(words) / WORDS_PER_TOKEN

    words = sample.response.split()
    fitting = next((count for count in range(min(len(words), tokens), 1, -1) if size(words[:count]) <= tokens), 1)
    if fitting >= len(words):
        return sample
    return replace(sample, response=" ".join(words[:fitting]), flags=tuple(sorted({*sample.flags, "cut_off"})))


def _as_sample(exchange: Exchange[Sample]) -> Sample:
    sample = exchange.action
    faults = exchange.flags | ({SILENCE} if exchange.ending == SILENCE else set())
    return replace(
        sample,
        flags=tuple(sorted([*sample.flags, *(f"simulator_{fault}" for fault in faults)])),
        simulator_calls=exchange.calls,
        ending=exchange.ending,
        answer="\n".join(said.text for said in exchange.episode.history[len(sample.history) + 1 :]),
        reward=exchange.reward,
        details=exchange.details,
    )


async def simulate_floors(
    plan: Plan, engine: Engine, dataset: Dataset, openings: list[Example], folder: RunFolder
) -> Floors:
    """The user reacts to what it is told, so each floor needs conversations of its own."""
    played = []
    for floor in floor_methods():
        prepare = partial(prepare_player, replace(plan, method=floor, method_options=floor.options()), engine, dataset)
        try:
            await generate(prepare, openings, folder.floor_file(floor.name), True, f"Simulating {floor.name}")
        except EnvironmentFault:
            raise
        except Exception as error:
            cause = error.__cause__ or error
            if isinstance(error, HarnessError) and (isinstance(cause, CallError | OSError) or cause is error):
                raise  # the simulator's failure, or the disk's
            leave_out(floor, cause)
        else:
            played.append(floor.name)
    return Floors(replies={}, simulated=played)
