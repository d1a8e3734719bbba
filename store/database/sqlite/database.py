"""SQLite: one writer with group commit, and a few reader threads."""

import asyncio
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Concatenate

from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import DatabaseError

from store.database import text_index
from store.database.base import Database, EventRoutes, P, Reader, T, Transaction, now_ms
from store.database.links import SqliteLink
from store.database.migrations import check_revision, migrate
from store.database.sqlite.errors import as_unavailable, is_out_of_room
from store.database.sqlite.turnstile import Turnstile
from store.database.sqlite.writer import BUSY_TIMEOUT_MS, Writer
from store.database.timekeeper import Timekeeper
from store.disk.file_lock import try_lock
from store.disk.room import Room
from store.errors import SetupError, StoreUnavailableError

log = logging.getLogger(__name__)

_READER_THREADS = 4
_CACHED_STATEMENTS = 512
_LOCK_POLL_S = 1.0
_CHECKPOINT_WAIT_MS = 100  # for readers, while writes wait in turn
_CHECKPOINT_PAUSE_S = 0.2
_CHECKPOINT_TRIES = 50
# `fullfsync` matters on macOS, where a plain sync leaves the bytes in the drive's cache.
_WRITER_PRAGMAS = "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON"


class SqliteDatabase(Database):
    def __init__(
        self,
        path: Path,
        routes: EventRoutes,
        poll_s: float = 1,
        clock: Callable[[], int] | None = None,
        room: Room | None = None,
        is_serving: bool = False,
    ) -> None:
        # A copy of a database is given the original's `clock`, and keeps none of its own.
        self._timekeeper = Timekeeper(self, lambda _: now_ms(), is_serving)
        self._has_own_clock = clock is None
        super().__init__(routes, poll_s, clock or self._timekeeper.now_ms, room)
        self._path = path
        # The driver's own transactions start too late and lock too little, so ours are explicit.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=NullPool,
            hide_parameters=True,  # or an error would put transcripts in the log
            isolation_level="AUTOCOMMIT",
            connect_args={
                "timeout": BUSY_TIMEOUT_MS / 1000,
                "check_same_thread": False,
                "cached_statements": _CACHED_STATEMENTS,
            },
        )
        # aiosqlite hops to its thread for each statement, and answers 39% fewer requests.
        self._readers = ThreadPoolExecutor(_READER_THREADS, "sqlite-reader")
        self._idle_links: list[SqliteLink] = []
        self._writer: Writer | None = None

    @property
    def byte_size(self) -> int:
        return self._path.stat().st_size

    async def open(self) -> None:
        link = await asyncio.to_thread(self._connect_making_room)
        self._writer = Writer(
            link,
            lambda: Transaction(link, self.clock(), self._routes, self._inline_consumers),
            self._inline_consumers,
            self.signals,
            self.room,
            Turnstile(self._path.parent, BUSY_TIMEOUT_MS / 1000),
        )
        if self._has_own_clock:
            await self._timekeeper.start()

    async def close(self) -> None:
        await self._timekeeper.stop()
        await asyncio.to_thread(self._readers.shutdown)
        while self._idle_links:
            self._idle_links.pop().connection.close()
        writer, self._writer = self._writer, None
        if writer:
            await writer.close()

    def check_writer(self) -> None:
        self._open_writer().check_open()

    async def read(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._readers, self._read, lambda reader: function(reader, *args, **kwargs)
        )

    async def read_inline(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        # Such rows are in memory, and a reader never waits for the writer. Sparing the hop to a
        # thread lets 18% more small fragments in.
        with self._reading() as link:
            return function(Reader(link), *args, **kwargs)

    async def write(
        self,
        function: Callable[Concatenate[Transaction, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        is_on_loop = hasattr(function, "is_on_loop")
        return await self._open_writer().write(lambda tx: function(tx, *args, **kwargs), is_on_loop)

    async def exclusively(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        while not (lock := try_lock(self._path.with_name(f"{name}.lock"))):  # noqa: ASYNC110
            await asyncio.sleep(_LOCK_POLL_S)
        with lock:
            await work()

    async def copy_to(self, path: Path) -> None:
        """Copy the database as it is at one moment, with nothing in the copy but its rows."""

        def copy() -> None:
            with self._reading() as link:
                link.driver.execute("VACUUM INTO ?", (str(path),))

        await asyncio.get_running_loop().run_in_executor(self._readers, copy)

    async def empty_log(self) -> None:
        """Move the log into the file and cut it, as it holds copies of rows that were deleted."""
        for _ in range(_CHECKPOINT_TRIES):
            if await self._open_writer().between_groups(_cut_log):
                return
            await asyncio.sleep(_CHECKPOINT_PAUSE_S)
        raise StoreUnavailableError("A long read, such as a backup's, keeps SQLite's log in use.")

    async def compact(self) -> None:
        """Write the file anew, with nothing in it but its rows. All writes wait meanwhile."""
        script = f"{text_index.MERGE_ON_SQLITE}; VACUUM"
        await self._open_writer().between_groups(
            lambda driver: driver.executescript(script).close()
        )
        await self.empty_log()

    def _open_writer(self) -> Writer:
        if self._writer is None:
            raise StoreUnavailableError("The database is closed.")
        return self._writer

    def _connect_making_room(self) -> SqliteLink:
        while True:
            try:
                return self._connect_writer()
            except (sqlite3.DatabaseError, DatabaseError) as error:
                is_full = is_out_of_room(error, self.room)
                if is_full and self.room.release_ballast():
                    continue
                cause = "its disk is full" if is_full else getattr(error, "orig", error)
                advice = "Free a few megabytes on it." if is_full else "Check FRAGLINE_DATA."
                raise SetupError(f"Cannot open {self._path}: {cause}. {advice}") from error

    def _connect_writer(self) -> SqliteLink:
        link = SqliteLink(connection := self._engine.connect())
        try:
            check_revision(connection)  # before the next line writes to a backup's header
            _enter_wal_mode(link.driver)
            link.driver.executescript(_WRITER_PRAGMAS)
            _pragma(link.driver, "secure_delete=ON")  # the default varies by build
            with _transaction(link.driver, "BEGIN IMMEDIATE"):
                migrate(connection)
            # Only now, as a migration that copies a table drops the one that others refer to.
            link.driver.execute("PRAGMA foreign_keys=ON")
        except BaseException:
            connection.close()
            raise
        return link

    def _read(self, function: Callable[[Reader], T]) -> T:
        with self._reading() as link, _transaction(link.driver, "BEGIN"):
            return function(Reader(link))

    @contextmanager
    def _reading(self) -> Iterator[SqliteLink]:
        with as_unavailable():
            try:
                link = self._idle_links.pop()
            except IndexError:
                link = SqliteLink(self._engine.connect())
            try:
                yield link
            finally:
                self._idle_links.append(link)


def _pragma(driver: sqlite3.Connection, pragma: str) -> int:
    return int(driver.execute(f"PRAGMA {pragma}").fetchall()[0][0])


def _cut_log(driver: sqlite3.Connection) -> bool:
    """Return whether the log could be cut, which it cannot while a reader needs it."""
    _pragma(driver, f"busy_timeout={_CHECKPOINT_WAIT_MS}")
    try:
        return not _pragma(driver, "wal_checkpoint(TRUNCATE)")
    finally:
        _pragma(driver, f"busy_timeout={BUSY_TIMEOUT_MS}")


def _enter_wal_mode(driver: sqlite3.Connection) -> None:
    # Of processes that create a database at once, SQLite fails all but one without waiting.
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
def _transaction(driver: sqlite3.Connection, begin: str) -> Iterator[None]:
    driver.execute(begin)
    try:
        yield
        driver.commit()
    finally:
        driver.rollback()
