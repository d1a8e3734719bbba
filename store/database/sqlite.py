"""SQLite: one writer thread with group commit, and a few reader threads."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, cast

from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DatabaseError, OperationalError

from store.database.base import Database, EventRoutes, P, Reader, T, Transaction, now_ms
from store.errors import SetupError, StoreUnavailableError
from store.file_lock import try_lock
from store.migrations import migrate

_READER_THREADS = 4
_MAX_GROUP = 256
_MAX_WAITING_WRITES = 4096
_BUSY_TIMEOUT_S = 30
_LOCK_POLL_S = 1.0


@dataclass
class _Write:
    function: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    wakes: set[str] = field(default_factory=set)
    afterwards: Sequence[Callable[[], object]] = ()


class SqliteDatabase(Database):
    def __init__(
        self, path: Path, routes: EventRoutes, poll_s: float = 1, clock: Callable[[], int] = now_ms
    ) -> None:
        super().__init__(routes, poll_s, clock)
        self._path = path
        # The driver's own transactions start too late and lock too little, so ours are explicit.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=NullPool,
            hide_parameters=True,  # or an error would put transcripts in the log
            isolation_level="AUTOCOMMIT",
            connect_args={"timeout": _BUSY_TIMEOUT_S, "check_same_thread": False},
        )
        self._readers = ThreadPoolExecutor(_READER_THREADS, "sqlite-reader")
        self._idle_connections: list[Connection] = []
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._room = asyncio.Semaphore(_MAX_WAITING_WRITES)
        self._writer: threading.Thread | None = None

    async def open(self) -> None:
        try:
            connection = await asyncio.to_thread(self._connect_writer)
        except (sqlite3.DatabaseError, DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise SetupError(f"Cannot open {self._path}: {cause}. Check FRAGLINE_DATA.") from error
        arguments = (connection, asyncio.get_running_loop())
        self._writer = threading.Thread(None, self._serve, "sqlite-writer", arguments, daemon=True)
        self._writer.start()

    async def close(self) -> None:
        await asyncio.to_thread(self._readers.shutdown)
        while self._idle_connections:
            self._idle_connections.pop().close()
        writer, self._writer = self._writer, None
        if writer:
            self._writes.put(None)
            await asyncio.to_thread(writer.join)

    async def read(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._readers, self._read, lambda reader: function(reader, *args, **kwargs)
        )

    async def glance(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        # On the event loop: such rows are in memory, a reader never waits for the writer, and a
        # hop to a thread costs more than the read.
        with self._reading() as connection:
            return function(Reader(connection), *args, **kwargs)

    async def write(
        self,
        function: Callable[Concatenate[Transaction, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        async with self._room:
            if self._writer is None:
                raise StoreUnavailableError("The database is closed.")
            future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
            self._writes.put(_Write(lambda tx: function(tx, *args, **kwargs), future))
            return await future

    async def exclusively(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        while not (lock := try_lock(self._path.with_name(f"{name}.lock"))):  # noqa: ASYNC110
            await asyncio.sleep(_LOCK_POLL_S)
        with lock:
            await work()

    def _connect_writer(self) -> Connection:
        connection = self._engine.connect()
        try:
            _enter_wal_mode(_driver(connection))
            _driver(connection).executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
            with _transaction(connection, "BEGIN IMMEDIATE"):
                migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _read(self, function: Callable[[Reader], T]) -> T:
        with self._reading() as connection, _transaction(connection, "BEGIN"):
            return function(Reader(connection))

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with _as_unavailable():
            try:
                connection = self._idle_connections.pop()
            except IndexError:
                connection = self._engine.connect()
            try:
                yield connection
            finally:
                self._idle_connections.append(connection)

    def _serve(self, connection: Connection, loop: asyncio.AbstractEventLoop) -> None:
        with connection:
            while first := self._writes.get():
                group = [first]
                try:
                    with _as_unavailable(), _transaction(connection, "BEGIN IMMEDIATE"):
                        # Writes that arrive while the group is being run join it, and its one sync.
                        for write in group:
                            self._run(connection, write)
                            if len(group) < _MAX_GROUP and (joining := self._next_waiting()):
                                group.append(joining)
                except Exception as error:
                    for write in group:
                        write.error = error
                loop.call_soon_threadsafe(self._answer, group)

    def _next_waiting(self) -> _Write | None:
        if self._writes.empty():
            return None
        write = self._writes.get()
        if write is None:
            self._writes.put(None)
        return write

    def _run(self, connection: Connection, write: _Write) -> None:
        driver, tx = _driver(connection), Transaction(connection, self.clock(), self._routes)
        driver.execute("SAVEPOINT write")
        try:
            write.result = write.function(tx)
            write.wakes, write.afterwards = tx.wakes, tx.afterwards
        except OperationalError:
            raise  # a full or failing disk may have undone the whole group
        except Exception as error:
            write.error = error
            driver.execute("ROLLBACK TO write")
        driver.execute("RELEASE write")

    def _answer(self, group: list[_Write]) -> None:
        for write in group:
            self.signals.wake(write.wakes)
            if write.future.cancelled():
                continue
            if write.error:
                write.future.set_exception(write.error)
            else:
                write.future.set_result(write.result)
        for note in (note for write in group if not write.error for note in write.afterwards):
            note()


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _enter_wal_mode(driver: sqlite3.Connection) -> None:
    """Of processes that create a database at once, SQLite fails all but one without waiting."""
    while True:
        try:
            driver.execute("PRAGMA journal_mode=WAL").close()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            driver.executescript("BEGIN IMMEDIATE; ROLLBACK")  # this does wait, or raises
        else:
            return


@contextmanager
def _transaction(connection: Connection, begin: str) -> Iterator[None]:
    driver = _driver(connection)
    driver.execute(begin)
    try:
        yield
        driver.commit()
    finally:
        driver.rollback()


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OperationalError) as error:
        cause = getattr(error, "orig", error)
        raise StoreUnavailableError(f"The database failed: {cause}.") from error
