"""Find out whether a server refuses a constraint or probabilities. Servers word that in many ways, so we test it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from harness.core import console
from harness.core.records import Message
from harness.engine.backend import Backend
from harness.engine.outcomes import Refused, ServerError, Unanswered
from harness.engine.requests import CONSTRAINT, PROBABILITIES, GenerateRequest, extras_of, with_only

HARMLESS = "Say hello."
_NAMES = {CONSTRAINT: "structured outputs", PROBABILITIES: "probabilities"}


class AskOtherwise(Exception):
    """The request holds something that its server refuses, and must be made again without it."""


def harmless(request: GenerateRequest) -> GenerateRequest:
    return replace(request, messages=tuple(Message(role=said["role"], content=HARMLESS) for said in request.messages))


class Refusals:
    """What the model in one role refuses. `send` goes past the cache."""

    def __init__(self, role: str, backend: Backend, send: Callable[[GenerateRequest], Awaitable[object]]) -> None:
        self.found: frozenset[str] = frozenset()
        self._role = role
        self._backend = backend
        self._send = send
        self._tried: set[str] = set()
        self._first_call = asyncio.Lock()
        self._testing = asyncio.Lock()

    @asynccontextmanager
    async def asking(self, request: GenerateRequest) -> AsyncIterator[None]:
        """A server's first such call goes alone, since many that fail together would pass for an outage."""
        extras = extras_of(request.sampling)
        if self._backend.is_server and extras - self._tried:
            async with self._first_call:
                self._require_accepted(extras)
                if extras - self._tried:
                    try:
                        yield
                    except ServerError:
                        await self.rule_out(request)
                        raise
                    finally:
                        self._tried |= extras
                    return
        self._require_accepted(extras)
        yield

    async def rule_out(self, request: GenerateRequest) -> None:
        """After a failure: raise `AskOtherwise` if a harmless prompt is answered without an extra, and not with it."""
        extras = extras_of(request.sampling)
        async with self._testing:
            self._require_accepted(extras)
            if not (extras and await self._answers(request)):
                return
            refused = {each for each in sorted(extras) if not await self._answers(request, each)}
            if not refused and len(extras) > 1 and not await self._answers(request, *extras):
                refused = {PROBABILITIES}
            for each in sorted(refused):
                console.warn(f"{self._backend.label} refuses {_NAMES[each]}, so the {self._role} goes on without.")
            self.found |= refused
        self._require_accepted(extras)

    def _require_accepted(self, extras: frozenset[str]) -> None:
        if extras & self.found:
            raise AskOtherwise

    async def _answers(self, request: GenerateRequest, *extras: str) -> bool:
        try:
            await self._send(replace(harmless(request), sampling=with_only(request.sampling, extras)))
        except (Unanswered, ServerError):
            return False
        except Refused:  # by a filter, which read the request
            pass
        return True
