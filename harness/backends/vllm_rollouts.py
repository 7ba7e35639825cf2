"""A trainer's rollouts on vLLM: on servers, or colocated with the trainer in its process and on its GPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.backends.vllm_adapters import Adapter, Output, require_applied
from harness.backends.vllm_engine import VllmEngine, sampling_settings
from harness.backends.vllm_servers import VllmServers
from harness.core.errors import CallError
from harness.core.hashing import digest, folder_digest
from harness.engine.requests import Sampling

if TYPE_CHECKING:
    from harness.nn import Sampled
    from harness.nn.chat import ChatTokenizer
    from harness.nn.footprint import Shape

MOST_SEQUENCES = 256  # its default on a large card is 1,024, whose logits alone take gigabytes


class Colocated:
    """It starts with the first adapter, so a warm start has the whole GPU."""

    def __init__(self, label: str, arguments: Mapping[str, Any], shape: "Shape") -> None:
        self._label = label
        self._arguments = arguments
        self._shape = shape
        self._engine: VllmEngine | None = None
        self._is_applied = False

    async def load(self, adapter: Adapter) -> None:
        """Later adapters are the same one after more training, so only the first is checked."""
        self._engine = self._engine or self._start(adapter)
        self._is_applied = self._is_applied or await require_applied(adapter, self._label, self._engine.submit)

    async def unload(self, adapter: Adapter) -> None:
        if self._engine:
            self._engine.unload(adapter)

    async def complete(self, prompt: list[int], settings: dict[str, Any], adapter: Adapter | None) -> Output:
        assert self._engine is not None
        return await self._engine.submit(prompt, settings, adapter)

    async def close(self) -> None:
        if self._engine:
            self._engine.shut_down()
        self._engine = None

    def _start(self, adapter: Adapter) -> VllmEngine:
        import torch

        from harness.nn.footprint import card_bytes, colocated_bytes

        usual: dict[str, Any] = {"enable_lora": True, "max_lora_rank": adapter.slot_rank}
        if torch.cuda.is_available():
            torch.cuda.empty_cache()
            # Sizing its own cache, vLLM may find no room in a small share, and caps what the trainer may allocate.
            usual |= {"kv_cache_memory_bytes": int(self._shape.sampled_keys()), "max_num_seqs": MOST_SEQUENCES}
            usual["gpu_memory_utilization"] = colocated_bytes(self._shape) / card_bytes()  # it checks that this is free
        arguments = usual | dict(self._arguments) | {"logprobs_mode": "processed_logprobs"}
        return VllmEngine(self._label, arguments, in_this_process=True)


class RolloutServer:
    """Rollouts under an adapter that changes with every update. They are never cached, since it does not last."""

    def __init__(self, engine: VllmServers | Colocated, chat: "ChatTokenizer") -> None:
        self._engine = engine
        self._chat = chat
        self._adapter: Adapter | None = None
        self.is_colocated = isinstance(engine, Colocated)
        """If so, its log-probabilities are those that it sampled from. A server's are at temperature 1."""

    async def load(self, folder: Path) -> None:
        """Sample under this adapter from now on. Its name is new, so that no older prefix can be reused."""
        self._adapter = Adapter.read(folder.resolve(), digest([str(folder.resolve()), folder_digest(folder)]))
        await self._engine.load(self._adapter)

    async def unload(self) -> None:
        if self._adapter:
            await self._engine.unload(self._adapter)
            self._adapter = None

    async def sample(self, prompt: Sequence[int], sampling: Sampling) -> "Sampled":
        from harness.nn import Sampled

        settings = sampling_settings(sampling, self._chat.end_tokens) | {"logprobs": 0}
        tokens, finish, log_probs, _ = await self._engine.complete(list(prompt), settings, self._adapter)
        if finish not in ("stop", "length") or len(log_probs) != len(tokens):
            raise CallError(f"vLLM gave a rollout no whole answer with log-probabilities (finish_reason: {finish}).")
        return Sampled(
            tuple(tokens), self._chat.text(tokens), "length" if finish == "length" else "end", tuple(log_probs)
        )
