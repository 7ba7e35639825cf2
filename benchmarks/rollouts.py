"""Rollouts that wait for a judge and a simulator, with all of an iteration's episodes in play and with eight."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.random_weights import SHAPES, SMALL, save_random_model
from benchmarks.tosca import noise
from benchmarks.workload import Timing, Workload
from harness import Backend, Completion, GenerateRequest, RateRequest, backend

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
    """The model is tiny, so that on a CPU too the calls are what takes the time. Its updates count as well."""
    with TemporaryDirectory() as folder:
        texts = (example.reference for example in work.dataset.examples("validation"))
        save_random_model(SHAPES["llama-3.2-1b"] | SMALL, texts, Path(folder))
        tiny, slow = replace(work, model=folder, new_tokens=16), dict.fromkeys(("reward", "simulator"), "second-a-call")
        wide, narrow = (
            tiny.train("ppo", {"train.iterations": ITERATIONS} | settings, **slow)
            for settings in ({}, {"train.parallel_episodes": 8})
        )
    yield Timing(f"PPO, {ITERATIONS} iterations at a second a call", "eight episodes at once", wide, narrow)
