"""Writes of one kind that share transactions, so that each statement serves many of them."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from store.database.base import Database, Transaction
from store.database.prepared import LONGEST_LIST
from store.errors import StoreUnavailableError

T = TypeVar("T")
R = TypeVar("R")

_FLOOD_COUNT = 32


class Pace(NamedTuple):
    """How long to wait for more before a transaction, while items come in a flood."""

    pause_s: float = 0
    flood_s: float = 0  # in which more than 32 items, over half of them with keys of their own


class WriteBatcher(Generic[T, R]):
    """Items that come while one transaction is under way go into the next.

    `function` gives a result for each item, or none at all. No two of its items have one `key`.
    """

    def __init__(
        self,
        database: Database,
        function: Callable[[Transaction, Sequence[T]], Sequence[R] | None],
        key: Callable[[T], Hashable] = id,
        pace: Pace = Pace(),  # noqa: B008
        most_at_once: int = LONGEST_LIST,
    ) -> None:
        self._database = database
        self._function = function
        self._key = key
        self._pace = pace
        self._most_at_once = most_at_once
        self._waiting: list[tuple[T, asyncio.Future[R | None]]] = []
        self._writing: asyncio.Task[None] | None = None
        self._arrivals = deque[tuple[float, Hashable]](maxlen=_FLOOD_COUNT + 1)
        self._is_full = asyncio.Event()

    async def write(self, item: T) -> R | None:
        """Write an item, and return its result once it is durable."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[R | None] = loop.create_future()
        self._waiting.append((item, future))
        self._arrivals.append((loop.time(), self._key(item)))
        if len(self._waiting) == self._most_at_once:
            self._is_full.set()
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        return await future

    @property
    def is_flooded(self) -> bool:
        arrivals, since_s = self._arrivals, asyncio.get_running_loop().time() - self._pace.flood_s
        if len(arrivals) <= _FLOOD_COUNT or arrivals[0][0] <= since_s:
            return False
        return len({key for _, key in arrivals}) > _FLOOD_COUNT // 2

    async def _write_all(self) -> None:
        while self._waiting:
            if self.is_flooded and len(self._waiting) < self._most_at_once:
                self._is_full.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_full.wait(), self._pace.pause_s)
            await self._write(self._take())

    def _take(self) -> list[tuple[T, asyncio.Future[R | None]]]:
        taken: dict[Hashable, tuple[T, asyncio.Future[R | None]]] = {}
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            if len(taken) == self._most_at_once or (key := self._key(each[0])) in taken:
                self._waiting.append(each)
            else:
                taken[key] = each
        return [*taken.values()]

    async def _write(self, some: list[tuple[T, asyncio.Future[R | None]]]) -> None:
        failure, results = None, None
        try:
            results = await self._database.write(self._function, [item for item, _ in some])
        except Exception as error:
            if len(some) > 1 and not isinstance(error, StoreUnavailableError):
                for half in (some[: len(some) // 2], some[len(some) // 2 :]):
                    await self._write(half)  # so that one bad item fails alone
                return
            failure = error
        for number, (_, future) in enumerate(some):
            if future.done():
                continue
            if failure:
                future.set_exception(failure)
            else:
                future.set_result(results[number] if results else None)
