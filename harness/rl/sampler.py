"""Sample an actor's replies, in this process or on vLLM servers that are kept in step with it."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch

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
        self._gap: float | None = None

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
        self._version, self._gap = version, None

    async def sample(self, prompts: Sequence[Sequence[int]], settings: Sequence[Sampling]) -> list[Sampled]:
        if not self._server:
            return self.actor.sample(prompts, settings)
        replies = await gather(map(self._server.sample, prompts, settings))
        if self._gap is None and replies:
            self._gap = self._checked_gap(prompts[:CHECKED_REPLIES], replies[:CHECKED_REPLIES])
        return replies

    def record(self) -> dict[str, float]:
        """The mean difference per token between the server's log-probabilities and ours, since the last sync."""
        return {} if self._gap is None else {"rollout_gap": self._gap}

    @torch.no_grad()
    def _checked_gap(self, prompts: Sequence[Sequence[int]], replies: Sequence[Sampled]) -> float:
        ours = token_log_probs(self.actor, [*map(Span, prompts, (reply.tokens for reply in replies))]).cpu()
        gap = float((ours - torch.tensor([each for reply in replies for each in reply.log_probs])).abs().mean())
        if not gap <= MAX_GAP:
            raise TrainingError(
                f"The rollout server's log-probabilities differ from the trainer's by {gap:.2f} a token. "
                "It must serve the responder's own weights, unquantised, with vLLM's default --logprobs-mode."
            )
        return gap

    async def _drop_adapter(self) -> None:
        if self._server and Team().is_main:
            shutil.rmtree(self._folder, ignore_errors=True)
            await self._server.unload()
