"""Writes of one kind that share transactions, which on PostgreSQL spares most round trips."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from store.database.base import Database, Transaction
from store.errors import StoreUnavailableError

T = TypeVar("T")

_MOST_AT_ONCE = 64


class Gathered(Generic[T]):
    """Items that come while one transaction is under way go into the next."""

    def __init__(
        self, database: Database, function: Callable[[Transaction, Sequence[T]], None]
    ) -> None:
        self._database = database
        self._function = function
        self._waiting: list[tuple[T, asyncio.Future[None]]] = []
        self._writing: asyncio.Task[None] | None = None

    async def write(self, item: T) -> None:
        """Returns once it is durable."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        await future

    async def _write_all(self) -> None:
        while self._waiting:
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
