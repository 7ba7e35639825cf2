"""Collect the requests of many coroutines into batches for a model on this machine.

Work runs on the event loop's own thread and pauses between steps. So finished rows reach their turns at
once, Ctrl-C is heard, and torch keeps one thread pool.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

Request = TypeVar("Request")
Answer = TypeVar("Answer")

Take = Callable[[], list[Request]]

QUIET_ROUNDS = 16

# Local models share a device, and often weights whose adapter is slow to switch, so they take turns.
_device_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class Batcher(Generic[Request, Answer]):
    """`work` calls its argument for the waiting requests, as often as it likes. Step by step it yields the
    (index, answer) pairs that are done, counting over all the requests that it has taken.
    """

    def __init__(self, work: Callable[[Take[Request]], Iterator[Sequence[tuple[int, Answer]]]]) -> None:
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
                self._waiting = [each for each in self._waiting if not each[1].done()]
                if self._waiting:
                    await self._answer()

    async def _wait_for_quiet(self) -> None:
        """Let every coroutine that can run reach its next request."""
        quiet = 0
        while quiet < QUIET_ROUNDS:
            before = len(self._waiting)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == before else 0

    async def _answer(self) -> None:
        numbers = count()
        futures: dict[int, asyncio.Future[Answer]] = {}

        def take() -> list[Request]:
            taken, self._waiting = self._waiting, []
            futures.update((next(numbers), future) for _, future in taken)
            return [request for request, _ in taken]

        try:
            for finished in self._work(take):
                for index, answer in finished:
                    if not (future := futures.pop(index)).done():
                        future.set_result(answer)
                # Before any caller goes on, or the work's memory would be held through whatever that does next.
                if all(future.done() for future in futures.values()):
                    return
                await (self._wait_for_quiet() if finished else asyncio.sleep(0))
            raise RuntimeError("The model left a request unanswered.")
        except Exception as error:
            if not futures:  # the model failed to load
                take()
            for future in futures.values():
                if not future.done():
                    future.set_exception(error)
