"""The one door to the back ends: every call is looked up, made, stored and counted here."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter

from harness.core.errors import naming_role, unknown
from harness.core.hashing import digest
from harness.core.records import Completion, Format, whole_characters
from harness.core.settings import Decoding
from harness.core.storage import cache_folder
from harness.engine.asking import Asker
from harness.engine.backend import Backend
from harness.engine.cache import Cache
from harness.engine.requests import EmbedRequest
from harness.engine.served import Served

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
        self.roles = frozenset(backends)
        self.usage: defaultdict[str, Usage] = defaultdict(Usage)
        self.formats: defaultdict[str, Counter[Format]] = defaultdict(Counter)
        """By role, how its calls met their forms."""
        self._backends = dict(backends)
        self._replaced: list[Backend] = []
        self._fingerprints = {role: _fingerprint(role, backend) for role, backend in backends.items()}
        self._cache = Cache(cache_folder()) if use_cache else None
        self._served: dict[str, Served] = {}
        self._askers: dict[str, Asker] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._cache:
            self._cache.close()
        await self.close_replaced()
        for backend in self._backends.values():
            await backend.close()

    def backend(self, role: str) -> Backend:
        if role not in self._backends:
            raise unknown("model role", role, self._backends)
        return self._backends[role]

    def replace(self, role: str, backend: Backend) -> None:
        """Have another model answer a role's calls from now on."""
        self._replaced.append(self.backend(role))
        self._backends[role], self._fingerprints[role] = backend, _fingerprint(role, backend)
        self._askers.pop(role, None)

    async def close_replaced(self) -> None:
        """Free the models that `replace` put aside, before their successors load."""
        while self._replaced:
            await self._replaced.pop().close()

    def signature(self, role: str) -> str:
        backend, fingerprint = self.backend(role), self._fingerprints[role]
        read = backend.files_read()
        return f"{backend.label}#{(digest([fingerprint, read]) if read else fingerprint)[:8]}"

    def notes(self, *roles: str) -> list[str]:
        """What a reader should know of how these roles, or all, were asked."""
        return [asker.note for role, asker in self._askers.items() if asker.note and (role in roles or not roles)]

    def asker(self, role: str) -> Asker:
        if role not in self._askers:
            send = partial(self.call, role, send=self.backend(role).generate, kind=Completion)
            self._askers[role] = Asker(role, self.backend(role), send, partial(send, afresh=True))
        return self._askers[role]

    async def call(
        self,
        role: str,
        request: Any,
        send: Callable[[Any], Awaitable[Answer]],
        kind: type[Answer],
        afresh: bool = False,
    ) -> Answer:
        """Answer a request from the cache, or else with `send`. A failure is never stored."""
        model, backend, usage = self._fingerprints[role], self._backends[role], self.usage[role]
        if model not in self._served:
            self._served[model] = Served(role, backend, self._cache)
        codec: TypeAdapter[Answer] = _codec(kind)
        store = self._cache if backend.is_cached and not afresh else None
        served = self._served[model]

        def key() -> str:
            return digest([f"{model}{served.tag}", type(request).__name__, asdict(request)])

        with naming_role(role):
            async with served.calling(isinstance(request, EmbedRequest)):
                stored = store.get(key(), codec) if store and served.tag is not None else None
                if stored is not None and not (isinstance(stored, Completion) and backend.is_failure(stored)):
                    usage.cached += 1
                    return _readable(stored)
                answer = await send(request)
        usage.calls += 1
        usage.prompt_tokens += getattr(answer, "prompt_tokens", 0)
        usage.completion_tokens += getattr(answer, "tokens", 0)
        if store:
            store.put(key(), codec, answer)
        return _readable(answer)


def _readable(answer: Answer) -> Answer:
    if not isinstance(answer, Completion):
        return answer
    return replace(answer, text=whole_characters(answer.text), reasoning=whole_characters(answer.reasoning))


def _fingerprint(role: str, backend: Backend) -> str:
    with naming_role(role):
        return digest([backend.describe(), backend._sources.files] if backend._sources else backend.describe())
