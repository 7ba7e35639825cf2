"""Rollouts that wait for a judge and a simulator, with all of an iteration's episodes in play and with eight."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.random_weights import SHAPES, SMALL, save_random_model
from benchmarks.tosca import noise
from benchmarks.workload import Timing, Workload
from harness import Backend, Completion, GenerateRequest, RateRequest, backend, rl

ITERATIONS = 5


@backend("second-a-call")
class Slow(Backend):
    """Stands for a hosted model. It answers after a second, and means nothing."""

    capabilities = frozenset({"generate", "rate"})

    async def generate(self, request: GenerateRequest) -> Completion:
        return await asyncio.sleep(1, Completion("I am not sure.", 5))

    async def rate(self, request: RateRequest) -> dict[str, float]:
        return await asyncio.sleep(1, {"noise": noise(request.response)})


def rollouts(work: Workload) -> Iterator[Timing]:
    """The model is tiny, so that on a CPU too the calls are what takes the time."""
    with TemporaryDirectory() as folder:
        texts = (example.reference for example in work.dataset.examples("validation"))
        save_random_model(SHAPES["llama-3.2-1b"] | SMALL, texts, Path(folder))
        tiny = replace(work, model=folder, new_tokens=16)
        _train(tiny, {"train.iterations": 1})  # to warm up
        wide, narrow = (_train(tiny, settings) for settings in ({}, {"train.parallel_episodes": 8}))
    peer = "eight episodes at once"
    yield Timing(f"PPO's rollouts, {ITERATIONS} iterations at a second a call", peer, wide[0], narrow[0])
    yield Timing("The same with their updates", peer, wide[1], narrow[1])


def _train(work: Workload, settings: dict[str, Any]) -> tuple[float, float]:
    """The seconds of the rollouts, and of the whole iterations."""
    seconds: list[float] = []
    collect = rl.Rollouts.collect

    async def clocked(*arguments: Any) -> Any:
        started = time.perf_counter()
        played = await collect(*arguments)
        seconds.append(time.perf_counter() - started)
        return played

    slow = dict.fromkeys(("reward", "simulator"), "second-a-call")
    with patch.object(rl.Rollouts, "collect", clocked):
        whole = work.train("ppo", {"train.iterations": ITERATIONS} | settings, **slow)
    return sum(seconds), whole
