"""Lasting connections to PostgreSQL, which carry signals between processes or hold a lock."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import aclosing, suppress
from itertools import islice
from typing import Any, Self

import asyncpg

from store.database.postgres.errors import as_unavailable
from store.errors import StoreUnavailableError
from store.loops import run_until_one_ends
from store.signals import Signals

_CONNECT_LIMIT_S = 10
_STATEMENT_LIMIT_S = 60
_HEARTBEAT_S = 1.0
_SILENCE_LIMIT_S = 15  # after which the server frees the locks of a frozen or vanished process
_CHANNEL = "fragline"
_NAMES_PER_NOTICE = 100  # a notice holds 8000 bytes

_last_reached: dict[str, str] = {}


class _Connection(asyncpg.Connection):  # type: ignore[misc]
    async def close(self, *, timeout: float | None = None) -> None:  # noqa: ASYNC109
        # asyncpg would wait for ever for a silent server to confirm that a statement stopped.
        self.terminate()


def urls_by_host(url: str) -> list[str]:
    """Split a URL that lists several hosts into one for each."""
    parts = re.fullmatch(r"([^/]*//(?:[^/?]*@)?)([^/?]*)(.*)", url, re.DOTALL)
    assert parts
    return [f"{parts[1]}{host}{parts[3]}" for host in parts[2].split(",")]


async def connect(url: str, statement_limit_s: float | None = _STATEMENT_LIMIT_S) -> Any:
    """Give each host its own time, as libpq does. asyncpg would spend it all on a silent one."""
    *others, last = sorted(urls_by_host(url), key=lambda each: each != _last_reached.get(url))
    for each in others:
        with suppress(StoreUnavailableError), as_unavailable():
            return await _connect_to(url, each, statement_limit_s)
    return await _connect_to(url, last, statement_limit_s)


async def _connect_to(url: str, host_url: str, statement_limit_s: float | None) -> Any:
    connection = await asyncpg.connect(
        host_url,
        connection_class=_Connection,
        timeout=_CONNECT_LIMIT_S,
        command_timeout=statement_limit_s,
        server_settings={"application_name": "fragline"},
    )
    try:
        # Not among the settings above, where PgBouncer would refuse it.
        limit = f"{2 * _SILENCE_LIMIT_S}s"
        await connection.execute(f"SET idle_in_transaction_session_timeout = '{limit}'")
    except BaseException:
        connection.terminate()
        raise
    _last_reached[url] = host_url
    return connection


class PostgresSession:
    """It gives up on a silent server well before that server would give its locks away."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self._turn = asyncio.Lock()

    @classmethod
    async def open(cls, url: str) -> Self:
        with as_unavailable():
            session = cls(await connect(url, _SILENCE_LIMIT_S / 2))
        try:
            await session.value(f"SET idle_session_timeout = '{_SILENCE_LIMIT_S}s'")
        except BaseException:
            await session.aclose()
            raise
        return session

    async def aclose(self) -> None:
        self.connection.terminate()

    async def value(self, statement: str, *arguments: object) -> Any:
        async with self._turn:
            with as_unavailable():
                return await self.connection.fetchval(statement, *arguments)

    async def lock(self, number: int) -> None:
        # A statement that waited for the lock would keep vacuum from cleaning up all that time.
        while not await self.value("SELECT pg_try_advisory_lock($1)", number):  # noqa: ASYNC110
            await asyncio.sleep(_HEARTBEAT_S)

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_S)
            await self.value("SELECT 1")


class Messenger:
    """Passes signals on after their commit.

    A NOTIFY inside each transaction would take a lock that lets only one commit sync at a time.
    """

    def __init__(self, url: str, signals: Signals, label: str) -> None:
        self.has_tried = asyncio.Event()
        self._url = url
        self._signals = signals
        self._label = label
        self._unsent: set[str] = set()
        self._has_news = asyncio.Event()
        self._is_connected = False

    def send(self, names: Iterable[str]) -> None:
        if self._is_connected:
            self._unsent.update(names)
        if self._unsent:
            self._has_news.set()

    async def run(self) -> None:
        try:
            async with aclosing(await PostgresSession.open(self._url)) as session:
                await session.value("SELECT set_config('application_name', $1, false)", self._label)
                with as_unavailable():
                    await session.connection.add_listener(_CHANNEL, self._hear)
                self._is_connected = True
                self.has_tried.set()
                await run_until_one_ends(self._notify(session), session.keep_alive())
        finally:
            self._is_connected = False
            self.has_tried.set()

    def _hear(self, connection: Any, sender_pid: int, _: str, names: str) -> None:
        if connection.is_closed() or sender_pid != connection.get_server_pid():
            self._signals.wake_here(names.split())

    async def _notify(self, session: PostgresSession) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            while names := set(islice(self._unsent, _NAMES_PER_NOTICE)):
                self._unsent -= names
                await session.value("SELECT pg_notify($1, $2)", _CHANNEL, " ".join(names))
