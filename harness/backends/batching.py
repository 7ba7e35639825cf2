"""Collect the requests of many coroutines into batches for a model on this machine.

Work runs on the event loop's own thread and pauses between steps. So finished rows reach their turns at
once, Ctrl-C is heard, and torch keeps one thread pool.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

Request = TypeVar("Request")
Answer = TypeVar("Answer")

QUIET_ROUNDS = 16

# Local models share a device, and often weights whose adapter is slow to switch, so they take turns.
_device_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class Batcher(Generic[Request, Answer]):
    """`work` takes all waiting requests and yields, step by step, the (index, answer) pairs that are done."""

    def __init__(self, work: Callable[[Sequence[Request]], Iterator[Sequence[tuple[int, Answer]]]]) -> None:
        self._work = work
        self._waiting: list[tuple[Request, asyncio.Future[Answer]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, request: Request) -> Answer:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((request, future))
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        lock = _device_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        while self._waiting:
            async with lock:
                await self._wait_for_quiet()
                batch = [(request, future) for request, future in self._waiting if not future.done()]
                self._waiting = []
                if batch:
                    await self._answer([request for request, _ in batch], [future for _, future in batch])

    async def _wait_for_quiet(self) -> None:
        """Let every coroutine that can run reach its next request."""
        quiet = 0
        while quiet < QUIET_ROUNDS:
            before = len(self._waiting)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == before else 0

    async def _answer(self, requests: list[Request], futures: list[asyncio.Future[Answer]]) -> None:
        try:
            for finished in self._work(requests):
                for index, answer in finished:
                    if not futures[index].done():
                        futures[index].set_result(answer)
                await asyncio.sleep(0)
                if all(future.done() for future in futures):
                    return
            raise RuntimeError("The model left a request unanswered.")
        except Exception as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
