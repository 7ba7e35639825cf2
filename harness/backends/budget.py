"""Stop a command before it spends more calls or tokens on a model than the user allowed."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from harness.core.errors import HarnessError


@dataclass
class Charge:
    """The most that a call can use, until the server says what it did use."""

    tokens: int


_pools: list[dict[object, dict[str, int]]] = []


@contextmanager
def pooled_budgets() -> Iterator[None]:
    """For a command of many runs: budgets of one size for one model are then the same budget."""
    _pools.append({})
    try:
        yield
    finally:
        _pools.pop()


class Budget:
    def __init__(self, label: str, calls: int | None, tokens: int | None) -> None:
        self._label = label
        self._allowed = {"calls": calls, "tokens": tokens}
        pool = _pools[-1] if _pools else {}
        self._used = pool.setdefault((label, calls, tokens), {"calls": 0, "tokens": 0})
        self._in_flight = 0
        self._landed = asyncio.Event()

    @asynccontextmanager
    async def spending(self, at_most: int) -> AsyncIterator[Charge]:
        """Admit one call. The budget is only declared spent once the calls in flight are answered and saved."""
        while exceeded := self._exceeded({"calls": 1, "tokens": at_most}):
            if not self._in_flight:
                raise HarnessError(
                    f"The budget of {self._allowed[exceeded]:,} {exceeded} for {self._label} allows no further call: "
                    f"{self._used['calls']:,} calls used {self._used['tokens']:,} tokens. The next may use "
                    f"{at_most:,}. Finished work is saved. Run it again to go on, with a budget that holds that."
                )
            await self._landed.wait()
        charge = Charge(at_most)
        self._in_flight += 1
        self._used["calls"] += 1
        self._used["tokens"] += at_most
        try:
            yield charge
        finally:
            self._in_flight -= 1
            self._used["tokens"] += charge.tokens - at_most
            self._landed.set()
            self._landed = asyncio.Event()

    def _exceeded(self, more: dict[str, int]) -> str | None:
        limits = self._allowed.items()
        return next(
            (unit for unit, limit in limits if limit is not None and self._used[unit] + more[unit] > limit), None
        )
