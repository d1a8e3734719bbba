"""PostgreSQL: a pool of asyncpg connections, on which transaction functions run in greenlets.

Writes are READ COMMITTED and lock the rows that they decide on.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, Concatenate

from sqlalchemy import Connection, NullPool, event, func, select, text
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.util import greenlet_spawn

from store.database.base import Database, EventRoutes, P, Reader, T, Transaction, lock_number
from store.database.links import Link
from store.database.migrations import migrate
from store.database.postgres.errors import ConflictError, as_setup_error, as_unavailable
from store.database.postgres.link import PostgresLink
from store.database.postgres.peers import check_peers, label_of
from store.database.postgres.session import Messenger, PostgresSession, connect
from store.database.timekeeper import Timekeeper
from store.disk.room import Room
from store.errors import SetupError
from store.loops import keep_running, run_until_one_ends

_POLL_S = 1.0
_TRIES = 5
_OLDEST_VERSION = 14  # the first with `idle_session_timeout`
_SERVER_TIME_S = text("SELECT date_part('epoch', clock_timestamp())")


class PostgresDatabase(Database):
    is_remote = True

    def __init__(
        self,
        url: str,
        routes: EventRoutes,
        connection_count: int,
        shared_settings: Mapping[str, str],
        room: Room | None = None,
        is_serving: bool = False,
    ) -> None:
        self._timekeeper = Timekeeper(self, _server_time_ms, is_serving)
        super().__init__(routes, _POLL_S, self._timekeeper.now_ms, room)
        self._url = url
        self._shared_settings = shared_settings
        self._messenger = Messenger(url, self.signals, label_of(shared_settings))
        self.signals.pass_on = self._messenger.send
        self._listening: asyncio.Task[None] | None = None
        self._pool = _engine(
            partial(connect, url), "AUTOCOMMIT", pool_size=connection_count, max_overflow=0
        )
        event.listen(self._pool.sync_engine, "checkout", _refuse_if_closed)

    async def open(self) -> None:
        with as_setup_error():
            unhurried = _engine(
                partial(connect, self._url, None), "READ COMMITTED", poolclass=NullPool
            )
            async with unhurried.begin() as connection:
                await connection.run_sync(_migrate_alone)
        self._listening = asyncio.create_task(keep_running("Listening", self._messenger.run))
        await self._messenger.has_tried.wait()
        await self.read(check_peers, self._shared_settings)
        await self._timekeeper.start()

    async def close(self) -> None:
        await self._timekeeper.stop()
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        await self._pool.dispose()

    async def read(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(
            "repeatable_read", lambda link: function(Reader(link), *args, **kwargs)
        )

    async def read_inline(
        self, function: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(None, lambda link: function(Reader(link), *args, **kwargs))

    async def write(
        self,
        function: Callable[Concatenate[Transaction, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        def transact(link: Link) -> tuple[T, Transaction]:
            tx = Transaction(link, self.clock(), self._routes)
            return function(tx, *args, **kwargs), tx

        result, tx = await self._run("read_committed", transact)
        self.signals.wake(tx.wakes)
        for note in tx.on_commit:
            note()
        return result

    async def exclusively(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        async with aclosing(await PostgresSession.open(self._url)) as session:
            await session.lock(lock_number(name))
            await run_until_one_ends(work(), session.keep_alive())

    async def _run(self, isolation: str | None, function: Callable[[Link], T]) -> T:
        def on_a_connection() -> T:
            with self._pool.sync_engine.connect() as connection:
                return PostgresLink(connection).run(function, isolation)

        tries_left = _TRIES
        while True:
            try:
                with as_unavailable():
                    return await greenlet_spawn(on_a_connection)
            except ConflictError:
                if not (tries_left := tries_left - 1):
                    raise
            await asyncio.sleep(random.uniform(0, 0.05))


def _server_time_ms(reader: Reader) -> int:
    """Return the database server's time of day, which every machine of a cluster goes by."""
    return round(float(reader.value(_SERVER_TIME_S)) * 1000)


def _engine(creator: Callable[[], Awaitable[Any]], isolation: str, **pooling: Any) -> AsyncEngine:
    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=creator,
        isolation_level=isolation,
        hide_parameters=True,
        **pooling,
    )


def _refuse_if_closed(connection: Any, *_: object) -> None:
    # The pool then makes a new one. Unlike a ping, this costs no round trip.
    if connection.driver_connection.is_closed():
        raise DisconnectionError


def _migrate_alone(connection: Connection) -> None:
    version = int((connection.dialect.server_version_info or (0,))[0])
    encoding = connection.scalar(select(func.current_setting("server_encoding")))
    if version < _OLDEST_VERSION or encoding != "UTF8":
        raise SetupError(
            f"FRAGLINE_DATABASE_URL must name a UTF8 database on PostgreSQL {_OLDEST_VERSION} or "
            f"later. This one is {encoding} on {version}."
        )
    connection.execute(select(func.pg_advisory_xact_lock(lock_number("migrations"))))
    migrate(connection)
