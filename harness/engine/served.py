"""Notice when a server runs other weights under the same address and name.

Weights are known by what the server lists about them, and by the opening on which its greedy answers to one prompt
agree. Comparing only that opening lets a server whose answers vary still be recognised. A service that names the
snapshot behind an alias is taken at its word.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter

from harness.core import console
from harness.core.errors import CallError, ConfigError, HarnessError, naming_role
from harness.core.hashing import digest
from harness.core.launch import is_main_process
from harness.core.records import Message
from harness.core.storage import Versioned, read_file, write_file
from harness.engine.backend import Backend
from harness.engine.cache import Cache
from harness.engine.concurrency import gather
from harness.engine.outcomes import Refused
from harness.engine.requests import EmbedRequest, GenerateRequest, Sampling

FILE_NAME = "servers.json"
PROBE_TEXT = "I moved to a new town last month and still know nobody here. What would you say to me?"
PROBE = GenerateRequest((Message(role="user", content=PROBE_TEXT),), Sampling(60))
FIRST_DRAWS = 3
# With these numbers, a server that wavers between two words is taken for other weights at most 3 times in 1,000.
DRAWS_TO_DISAGREE = 8
TELLING_WORDS = 16
END = "<end>"


class Weights(BaseModel):
    tag: str = ""
    """Part of the cache key of every answer from these weights."""
    listing: str = ""
    opening: list[str] = []
    embeds: bool = False
    """The probe was embedded, and `opening` holds the signs of its vector."""

    @property
    def is_telling(self) -> bool:
        """Whether other weights would show."""
        return END in self.opening or len(self.opening) >= TELLING_WORDS

    def contradicts(self, other: "Weights") -> bool:
        is_relisted = bool(self.listing and other.listing) and self.listing != other.listing
        return is_relisted or any(one != two for one, two in zip(self.opening, other.opening, strict=False))


class ServedFile(Versioned):
    models: dict[str, Weights] = Field(default_factory=dict)
    """By the digest of each model's description."""


class _Record:
    """The weights that gave one piece of work its answers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stored = read_file(path, ServedFile) if path.exists() else ServedFile()
        self.confirmed: set[str] = set()

    def keep(self, model: str, weights: Weights) -> None:
        self.confirmed.add(model)
        self.stored.models[model] = weights
        if is_main_process():
            write_file(self.path, self.stored)


_record: ContextVar[_Record | None] = ContextVar("record", default=None)
_KNOWN = TypeAdapter(list[Weights])


@asynccontextmanager
async def same_weights(path: Path, backends: Mapping[str, Backend]) -> AsyncIterator[None]:
    """Refuse servers whose weights are not those in the file, and note there the weights of any that is asked."""
    outer = _record.get()
    token = _record.set(outer if outer and outer.path == path else _Record(path))
    try:
        for role, backend in backends.items():
            if backend.may_change:
                try:
                    with naming_role(role):
                        await Served(role, backend, None).confirm()
                finally:
                    await backend.close()
        yield
    finally:
        _record.reset(token)


class Served:
    """Finds out, at a model's first call, which weights answer."""

    def __init__(self, role: str, backend: Backend, cache: Cache | None) -> None:
        self._role = role
        self._backend = backend
        self._cache = cache
        self._record = _record.get()
        self._model = digest(backend.describe())
        self._is_settled = not (backend.may_change and (cache or self._record))
        self._first_call = asyncio.Lock()
        self._answers: list[list[str]] = []
        self.tag = backend.cache_tag if self._is_settled else None
        """What to add to a cache key. It is None only during the first call to weights that are new."""

    @asynccontextmanager
    async def calling(self, embeds: bool) -> AsyncIterator[None]:
        """New weights get their first call alone and before any probe, so that its errors are the ones shown."""
        if not self._is_settled:
            async with self._first_call:
                if not self._is_settled:
                    weights = await self.confirm() or await self._recognise(embeds)
                    self._is_settled = bool(weights and weights.opening)
                    self.tag = weights.tag if weights else self._inherited_tag()
                if not self._is_settled:
                    try:
                        yield
                    except CallError:
                        await self._enrol(embeds, is_new=not weights)
                        raise
                    await self._enrol(embeds, is_new=not weights)
                    return
        yield

    async def confirm(self) -> Weights | None:
        """The weights that this work began with, if it has begun. The server must still run them."""
        if not (self._record and (held := self._record.stored.models.get(self._model))):
            return None
        if self._model in self._record.confirmed:
            return held
        while not held.contradicts(Weights(listing=self._backend.listing())):
            if held.opening:
                await self._draw(held.embeds)
            if not held.contradicts(self._seen(held.embeds)):
                self._record.confirmed.add(self._model)
                return held
            if len(self._answers) == DRAWS_TO_DISAGREE:
                break
        options = f"models.{self._role}"
        raise ConfigError(
            f"{self._backend.label} now runs other weights than those that answered in {self._record.path.parent}. "
            f"Serve those again, or keep the new ones apart: pass --set {options}.deployment=LABEL with a label of "
            f"your own and, if you gave --out, another folder. If they are the same weights, pass --set "
            f"{options}.check_weights=false."
        )

    async def _recognise(self, embeds: bool) -> Weights | None:
        """The weights in the cache that answer as the server does now."""
        known = [each for each in self._known() if each.embeds == embeds]
        with suppress(HarnessError):  # the run's own first call will meet it too
            while known and len(self._answers) < FIRST_DRAWS:
                await self._draw(embeds)
                now = Weights(listing=self._backend.listing(), opening=self._answers[-1])
                for each in sorted(known, key=lambda each: -len(each.opening)):
                    if len(now.opening) >= len(each.opening) and not each.contradicts(now):
                        return self._keep(each)
        return None

    def _inherited_tag(self) -> str | None:
        """A service's first known snapshot keeps the paid answers that were cached before snapshots were noted."""
        return self._backend.cache_tag if self._backend.names_snapshots and not self._known() else None

    async def _enrol(self, embeds: bool, is_new: bool) -> None:
        with suppress(HarnessError):  # the next call will meet it too
            await gather(self._draw(embeds) for _ in range(FIRST_DRAWS - len(self._answers)))
        if len(self._answers) == 1:  # one answer does not show which of its words are steady
            self._answers.clear()
        weights = self._seen(embeds)
        # Weights that could not be told from others get a tag that only this work will ever know.
        own = digest(weights.model_dump())[:16] if weights.is_telling else secrets.token_hex(8)
        weights.tag = own if self.tag is None else self.tag
        if self._cache and is_new and weights.is_telling:
            self._cache.put(self._model, _KNOWN, [*self._known(), weights])
        elif self._cache and self.tag is None:
            console.say(
                f"{self._backend.label} gave no steady answer to know its weights by, so other runs will not "
                f"reuse its answers. To let them, name the weights: --set models.{self._role}.deployment=LABEL"
            )
        self.tag, self._is_settled = self._keep(weights).tag, True

    async def _draw(self, embeds: bool) -> None:
        if embeds:
            vector = (await self._backend.embed(EmbedRequest(PROBE_TEXT))).vector
            self._answers.append([*("+" if part > 0 else "-" for part in vector[: 2 * TELLING_WORDS]), END])
            return
        if self._backend.names_snapshots:
            self._answers.append([await self._backend.snapshot(PROBE), END])
            return
        try:
            done = await self._backend.generate(PROBE)
        except Refused:
            self._answers.append([])
        else:
            # Thoughts alone get no END: they may be only a note that the server hid them.
            words = f"{done.reasoning} {done.text}".encode(errors="replace").decode().split()
            self._answers.append([*words, END] if done.text.strip() else words)

    def _seen(self, embeds: bool) -> Weights:
        return Weights(listing=self._backend.listing(), opening=_shared(self._answers), embeds=embeds)

    def _known(self) -> list[Weights]:
        return (self._cache and self._cache.get(self._model, _KNOWN)) or []

    def _keep(self, weights: Weights) -> Weights:
        if self._record:
            self._record.keep(self._model, weights)
        return weights


def _shared(answers: Sequence[Sequence[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*answers, strict=False))]
