"""The one writer: writes that wait together commit together, and share one sync.

A thread must queue for the interpreter's lock after every statement, which on a busy server costs
more than the statement. So writes marked `runs_on_loop` stay there, and a thread takes only what
may be slow: other writes, and the sync.
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from store.database.base import InlineConsumer, T, Transaction
from store.database.links import SqliteLink
from store.database.sqlite.errors import as_unavailable, is_of_storage, is_out_of_room
from store.database.sqlite.inline_consumers import in_savepoint, run_inline_consumers
from store.database.sqlite.turnstile import Turnstile
from store.disk.room import Room
from store.errors import StorageFullError, StoreUnavailableError
from store.signals import Signals

BUSY_TIMEOUT_MS = 30_000

_MAX_GROUP = 256
_MAX_WAITING_WRITES = 4096


@dataclass(slots=True)
class _Write:
    function: Callable[[Transaction], Any]
    is_on_loop: bool
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(
        self,
        link: SqliteLink,
        begin: Callable[[], Transaction],
        inline_consumers: Mapping[str, InlineConsumer],
        signals: Signals,
        disk: Room,
        turnstile: Turnstile,
    ) -> None:
        self._link = link
        self._driver = link.driver
        self._begin = begin
        self._inline_consumers = inline_consumers
        self._signals = signals
        self._disk = disk
        self._turnstile = turnstile
        self._thread = ThreadPoolExecutor(1, "sqlite-writer")
        self._waiting = deque[_Write]()
        self._room = asyncio.Semaphore(_MAX_WAITING_WRITES)
        self._turn = asyncio.Lock()  # to use the connection
        self._has_work = asyncio.Event()
        self._is_closed = False
        self._driver.execute("PRAGMA busy_timeout=0")
        self._serving = asyncio.create_task(self._serve())

    async def close(self) -> None:
        """Close the connection once the writes that wait are done."""
        self._is_closed = True
        self._has_work.set()
        await asyncio.wait([self._serving])
        async with self._turn:
            await self._in_thread(self._link.connection.close)
        self._thread.shutdown()
        self._turnstile.close()

    async def write(self, function: Callable[[Transaction], T], is_on_loop: bool) -> T:
        async with self._room:
            self.check_open()
            future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
            self._waiting.append(_Write(function, is_on_loop, future))
            self._has_work.set()
            return await future

    async def between_groups(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run work in the writer's thread, between commits. A cancelled caller does not stop it."""

        async def in_turn() -> T:
            async with self._turn:
                self.check_open()
                return await self._making_room(
                    lambda: self._in_thread(self._waiting_for_lock, work)
                )

        with as_unavailable():
            return await asyncio.shield(in_turn())

    def check_open(self) -> None:
        if self._is_closed:
            raise StoreUnavailableError("The database is closed.")
        if self._serving.done():
            raise StoreUnavailableError("The database's writer has stopped. Restart the server.")

    def _in_thread(self, work: Callable[..., T], *args: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work, *args)

    def _waiting_for_lock(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._driver.execute(f"PRAGMA busy_timeout={BUSY_TIMEOUT_MS}")
        try:
            return work(self._driver)
        finally:
            self._driver.execute("PRAGMA busy_timeout=0")

    async def _serve(self) -> None:
        while self._waiting or not self._is_closed:
            if not self._waiting:
                self._has_work.clear()
                await self._has_work.wait()
                continue
            group, done = [self._waiting.popleft()], list[Transaction]()
            try:
                async with self._turn:
                    with as_unavailable():
                        await self._making_room(partial(self._commit, group, done))
            except Exception as error:
                for write in group:
                    write.error = error
                for tx in done:
                    tx.on_commit.clear()
            self._answer(group, done)
            await asyncio.sleep(0)  # so that the writes which these lead to can share a group

    async def _making_room(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """While the disk has no room for it, free some ballast and try again."""
        while True:
            try:
                return await attempt()
            except Exception as error:
                if not is_out_of_room(error, self._disk):
                    raise
                if not await self._in_thread(self._disk.release_ballast):
                    raise StorageFullError("The database's disk is full.") from error

    async def _commit(self, group: list[_Write], done: list[Transaction]) -> None:
        driver = self._driver
        done.clear()  # of an attempt that found the disk full
        for write in group:
            write.error = None
        await self._turnstile.begin(driver)
        changes_before, is_on_loop = driver.total_changes, True
        try:
            for write in group:  # those that arrive meanwhile join it
                if write.is_on_loop:
                    self._run(write, done)
                else:
                    is_on_loop = False
                    await self._in_thread(self._run, write, done)
                if self._waiting and len(group) < _MAX_GROUP:
                    group.append(self._waiting.popleft())
            done += run_inline_consumers(driver, self._begin, self._inline_consumers, done)
            if is_on_loop and driver.total_changes == changes_before:
                driver.commit()  # which has nothing to sync
            else:
                await self._in_thread(driver.commit)
        except Exception:
            await self._in_thread(driver.rollback)
            raise

    def _run(self, write: _Write, done: list[Transaction]) -> None:
        try:
            write.result = in_savepoint(self._driver, write.function, tx := self._begin())
        except Exception as error:
            if is_of_storage(error):
                raise
            write.error = error
        else:
            done.append(tx)

    def _answer(self, group: list[_Write], done: list[Transaction]) -> None:
        self._signals.wake({name for tx in done for name in tx.wakes})
        for tx in done:
            if tx.on_commit:
                asyncio.get_running_loop().call_soon(_call_each, tx.on_commit)
        for write in group:
            if write.future.cancelled():
                continue
            if write.error:
                write.future.set_exception(write.error)
            else:
                write.future.set_result(write.result)


def _call_each(notes: list[Callable[[], object]]) -> None:
    for note in notes:
        note()
