"""Writes of one kind that share transactions, which on PostgreSQL spares most round trips."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from store.database.base import Database, Transaction
from store.errors import StoreUnavailableError

T = TypeVar("T")

_MOST_AT_ONCE = 512
_FLOOD_COUNT, _FLOOD_S = 32, 0.1  # more items than this, in that time
_PAUSE_S = 0.25


class WriteBatcher(Generic[T]):
    """Items that come while one transaction is under way go into the next.

    In a flood it pauses between transactions, so that each, and all that follows it, serves many.
    With either of the two taken away, half as many windows a second are recorded.
    """

    def __init__(
        self, database: Database, function: Callable[[Transaction, Sequence[T]], None]
    ) -> None:
        self._database = database
        self._function = function
        self._waiting: list[tuple[T, asyncio.Future[None]]] = []
        self._writing: asyncio.Task[None] | None = None
        self._arrivals_s = deque[float](maxlen=_FLOOD_COUNT + 1)
        self._is_full = asyncio.Event()

    async def write(self, item: T) -> None:
        """Write an item, and return once it is durable."""
        loop = asyncio.get_running_loop()
        self._waiting.append((item, future := loop.create_future()))
        self._arrivals_s.append(loop.time())
        if len(self._waiting) == _MOST_AT_ONCE:
            self._is_full.set()
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        await future

    @property
    def is_flooded(self) -> bool:
        times_s, now_s = self._arrivals_s, asyncio.get_running_loop().time()
        return len(times_s) > _FLOOD_COUNT and now_s - times_s[0] < _FLOOD_S

    async def _write_all(self) -> None:
        while self._waiting:
            if self.is_flooded and len(self._waiting) < _MOST_AT_ONCE:
                self._is_full.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_full.wait(), _PAUSE_S)
            some, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
            await self._write(some)

    async def _write(self, some: list[tuple[T, asyncio.Future[None]]]) -> None:
        failure = None
        try:
            await self._database.write(self._function, [item for item, _ in some])
        except Exception as error:
            if len(some) > 1 and not isinstance(error, StoreUnavailableError):
                for each in some:  # so that one bad item fails alone
                    await self._write([each])
                return
            failure = error
        for _, future in some:
            if future.done():
                continue
            if failure:
                future.set_exception(failure)
            else:
                future.set_result(None)
