"""LoRA adapters on vLLM, which answers with the base model, in silence, where it does not know an adapter's names."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from harness.backends.hub import ADAPTER_CONFIG
from harness.core.errors import ConfigError
from harness.core.hashing import derive_seed
from harness.core.text import read_json

SLOT_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the values that max_lora_rank may take
PROBE = list(range(40, 48))  # shorter than a block of the prefix cache, whose hits would change the rounding
PROBE_SETTINGS = {"max_tokens": 4, "temperature": 0, "seed": 0, "logprobs": 0, "stop": []}
PROBES = 2  # rounding depends on a busy server's other requests, and could pass for an adapter's effect


@dataclass(frozen=True)
class Adapter:
    name: str
    """Made from the contents: vLLM caches weights and prefixes under it."""
    folder: Path
    slot_rank: int

    @property
    def number(self) -> int:
        """An engine in process knows it by this."""
        return derive_seed(self.name) or 1

    @classmethod
    def read(cls, folder: Path, content_hash: str) -> "Adapter":
        _, config = next(read_json(folder / ADAPTER_CONFIG))
        rank = max([config.get("r", SLOT_RANKS[0]), *(config.get("rank_pattern") or {}).values()])
        return cls(f"harness-{content_hash[:16]}", folder, next((each for each in SLOT_RANKS if each >= rank), rank))


class Output(NamedTuple):
    tokens: list[int]
    finish_reason: str | None
    log_probs: list[float]
    """Of the new tokens, if they were asked for."""
    alternatives: tuple[dict[int, float], ...] = ()
    """The same for the likeliest tokens in each place."""


Complete = Callable[[list[int], dict[str, Any], Adapter | None], Awaitable[Output]]


async def require_applied(adapter: Adapter, where: str, complete: Complete) -> bool:
    """Refuse an adapter that leaves the log-probabilities as they were. False if it is all zero, and cannot tell."""
    from harness.nn.adapters import changes_nothing

    if changes_nothing(adapter.folder):
        return False
    base = {tuple((await complete(PROBE, PROBE_SETTINGS, None)).log_probs) for _ in range(PROBES)}
    adapted = {tuple((await complete(PROBE, PROBE_SETTINGS, adapter)).log_probs) for _ in range(PROBES)}
    if () in base | adapted:
        raise ConfigError(f"{where} gave no log-probabilities, which show whether an adapter is applied. Is it vLLM?")
    if base & adapted:
        raise ConfigError(
            f"{where} loaded the adapter in {adapter.folder} but does not apply it: its log-probabilities are the base "
            "model's. A newer vLLM may know the adapter's layers. Or, to run it on transformers, name the "
            "model without vllm: and any @URL."
        )
    return True
