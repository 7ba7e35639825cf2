"""Rollouts from vLLM servers, under an adapter that changes with every update."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.backends.vllm_adapters import Adapter
from harness.backends.vllm_engine import sampling_settings
from harness.backends.vllm_servers import VllmServers
from harness.core.errors import CallError
from harness.core.hashing import digest, folder_digest
from harness.engine.requests import Sampling

if TYPE_CHECKING:
    from harness.nn import Sampled
    from harness.nn.chat import ChatTokenizer


class RolloutServer:
    """Its answers are never cached, since the weights behind them do not last."""

    def __init__(self, servers: VllmServers, chat: "ChatTokenizer") -> None:
        self._servers = servers
        self._chat = chat
        self._adapter: Adapter | None = None

    async def load(self, folder: Path) -> None:
        """Sample under this adapter from now on. Its name is new, so that no older prefix can be reused."""
        self._adapter = Adapter.read(folder.resolve(), digest([str(folder.resolve()), folder_digest(folder)]))
        await self._servers.load(self._adapter)

    async def unload(self) -> None:
        if self._adapter:
            await self._servers.unload(self._adapter)
            self._adapter = None

    async def sample(self, prompt: Sequence[int], sampling: Sampling) -> "Sampled":
        from harness.nn import Sampled

        settings = sampling_settings(sampling, self._chat.end_tokens) | {"logprobs": 0}
        tokens, finish, log_probs = await self._servers.complete(list(prompt), settings, self._adapter)
        if finish not in ("stop", "length") or len(log_probs) != len(tokens):
            raise CallError(
                f"The rollout server gave no whole answer with log-probabilities (finish_reason: {finish})."
            )
        return Sampled(
            tuple(tokens), self._chat.text(tokens), "length" if finish == "length" else "end", tuple(log_probs)
        )
