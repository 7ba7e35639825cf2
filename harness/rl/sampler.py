"""Sample an actor's replies, on transformers or on a vLLM that is kept in step with it."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean

import torch

from harness.backends.batching import Batcher
from harness.core.errors import HarnessError, TrainingError
from harness.core.hashing import derive_seed
from harness.core.records import Turn
from harness.engine.concurrency import gather
from harness.engine.requests import Sampling
from harness.nn import Network, Sampled, Span, Team
from harness.rl.passes import token_log_probs
from harness.rl.steps import phase_folder
from harness.runs.trainer import Training

CHECKED_REPLIES = 4
MAX_GAP = 0.25  # rounding to bfloat16 gives a few hundredths


def seeded(sampling: Sampling, seed: int, turns: Sequence[Turn]) -> list[Sampling]:
    """The settings for each turn's reply, under a seed that depends on nothing but the run's seed and the turn."""
    return [replace(sampling, seed=derive_seed(seed, "reply", turn.id)) for turn in turns]


class Sampler:
    """All processes must call `sync` after the actor changes, before any of them samples."""

    def __init__(self, training: Training, actor: Network) -> None:
        self.actor = actor
        self._server = training.server("rollouts") if "rollouts" in training.roles else None
        self._folder = training.checkpoint / phase_folder("rollouts")
        self._version: int | None = None
        self._own: Batcher[tuple[Sequence[int], Sampling], Sampled] = Batcher(partial(actor.stream, together=True))
        self._checked = 0
        self._gaps: list[float] = []

    async def close(self) -> None:
        with suppress(HarnessError):  # a server that has gone holds nothing to free
            await self._drop_adapter()

    async def sync(self, version: int) -> None:
        """`version` counts the actor's updates."""
        if not self._server or version == self._version:
            return
        team, folder = Team(), self._folder / f"update-{version}"
        team.wait()
        await self._drop_adapter()
        self.actor.save(folder)
        if team.is_main:
            await self._server.load(folder)
        team.wait()
        if not team.is_main:
            await self._server.load(folder)  # finds it loaded
        self._version, self._checked, self._gaps = version, 0, []

    async def sample(self, prompts: Sequence[Sequence[int]], settings: Sequence[Sampling]) -> list[Sampled]:
        if not self._server:
            return await gather(map(self._own.submit, zip(prompts, settings, strict=True)))
        replies = await gather(map(self._server.sample, prompts, settings))
        for prompt, setting, reply in zip(prompts, settings, replies, strict=True):
            is_unfiltered = setting.temperature and setting.top_p == 1 and not setting.top_k
            if is_unfiltered and self._checked < CHECKED_REPLIES:
                self._compare(Span(prompt, reply.tokens), reply.log_probs, self.reported_temperature(setting))
        return replies

    def reported_temperature(self, sampling: Sampling) -> float:
        """At which vLLM gives the log-probabilities of its samples."""
        return sampling.temperature if self._server and self._server.is_colocated else 1

    def record(self) -> dict[str, float]:
        """The mean difference per token between vLLM's log-probabilities and ours, since the last sync."""
        return {"rollout_gap": self._checked_gap()} if self._gaps else {}

    @torch.no_grad()
    def _compare(self, span: Span, theirs: Sequence[float], temperature: float) -> None:
        ours = token_log_probs(self.actor, [span], temperature).cpu()
        self._gaps += ((ours - torch.tensor(theirs)).abs() * temperature).tolist()
        self._checked += 1
        if self._checked == CHECKED_REPLIES:
            self._checked_gap()

    def _checked_gap(self) -> float:
        if not (gap := fmean(self._gaps)) <= MAX_GAP:
            raise TrainingError(
                f"vLLM's log-probabilities differ from the trainer's by {gap:.2f} a token. It must run the "
                "responder's own weights, unquantised, and a server must keep vLLM's default --logprobs-mode. "
                "To sample on transformers, give --role rollouts=none."
            )
        return gap

    async def _drop_adapter(self) -> None:
        if self._server and Team().is_main:
            shutil.rmtree(self._folder, ignore_errors=True)
            await self._server.unload()
