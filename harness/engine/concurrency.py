"""Run many coroutines at once without letting one failure lose the others."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from harness.core.errors import CallError, HarnessError, explain, explaining_a_full_disk

Item = TypeVar("Item")
Result = TypeVar("Result")

TURNS_IN_FLIGHT = 256


async def gather(awaitables: Iterable[Awaitable[Result]]) -> list[Result]:
    """`asyncio.gather`, except that the first failure cancels the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def for_each(items: Sequence[Item], work: Callable[[Item], Awaitable[None]]) -> list[tuple[Item, BaseException]]:
    """Do the work for every item and return those that failed.

    A failure that would hit every item alike, such as a bad key or a full disk, stops them all.
    """
    waiting = iter(items)
    failures: list[tuple[Item, BaseException]] = []

    async def worker() -> None:
        for item in waiting:
            try:
                await work(item)
            except (Exception, SystemExit) as error:
                if isinstance(error, HarnessError) and not isinstance(error, CallError):
                    raise
                failures.append((item, error))

    await gather(worker() for _ in range(min(TURNS_IN_FLIGHT, len(items))))
    return failures


def raise_failures(failures: Sequence[tuple[Any, BaseException]], role: str, of: str) -> None:
    """Report what `for_each` returned, once the work that succeeded is safe."""
    if failures:
        error = failures[0][1]
        raise HarnessError(
            f"The {role} failed on {len(failures)} of {of}. The first failure: {explain(error)}\n" + retry_advice(error)
        ) from error


def retry_advice(error: BaseException) -> str:
    """Only a failed call can pass by itself. Any other error would come again."""
    if isinstance(error, CallError | OSError):
        return "Run the same command again to retry the failed ones, after following any advice above."
    return "The same command would fail again. Mend that error first; HARNESS_DEBUG=1 shows where it arose."


@explaining_a_full_disk()
def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine to its end, also from a notebook whose own event loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    return asyncio.run(coroutine)


def _run_in_thread(coroutine: Coroutine[Any, Any, Result]) -> Result:
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
