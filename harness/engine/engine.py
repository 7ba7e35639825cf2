"""The one door to the back ends: every call is looked up, made, stored and counted here."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter

from harness.config.settings import Decoding
from harness.engine.backend import Backend
from harness.engine.cache import Cache, cache_folder
from harness.errors import unknown
from harness.hashing import digest

Answer = TypeVar("Answer")
_codec: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass
class Usage:
    """One role's calls. Tokens count only the calls that reached the model."""

    calls: int = 0
    cached: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Engine:
    """Use as `async with`: leaving closes the cache and frees the models."""

    def __init__(
        self, backends: Mapping[str, Backend], decoding: Decoding | None = None, seed: int = 0, use_cache: bool = False
    ) -> None:
        self.decoding = decoding or Decoding()
        self.seed = seed
        self.usage: defaultdict[str, Usage] = defaultdict(Usage)
        self._backends = backends
        self._fingerprints = {role: digest(backend.describe()) for role, backend in backends.items()}
        self._cache = Cache(cache_folder()) if use_cache else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._cache:
            self._cache.close()
        for backend in self._backends.values():
            await backend.close()

    def backend(self, role: str) -> Backend:
        if role not in self._backends:
            raise unknown("model role", role, self._backends)
        return self._backends[role]

    def signature(self, role: str) -> str:
        return f"{self.backend(role).label}#{self._fingerprints[role][:8]}"

    async def call(
        self, role: str, request: Any, send: Callable[[Any], Awaitable[Answer]], kind: type[Answer]
    ) -> Answer:
        """Answer a request from the cache, or else with `send`. A failure is never stored."""
        usage = self.usage[role]
        codec: TypeAdapter[Answer] = _codec(kind)
        key = digest([self._fingerprints[role], type(request).__name__, asdict(request)])
        if self._cache and (stored := self._cache.get(key, codec)) is not None:
            usage.cached += 1
            return stored
        answer = await send(request)
        usage.calls += 1
        usage.prompt_tokens += getattr(answer, "prompt_tokens", 0)
        usage.completion_tokens += getattr(answer, "tokens", 0)
        if self._cache:
            self._cache.put(key, codec, answer)
        return answer
