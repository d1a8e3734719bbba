"""Starts helpers as connections grow in number, and gives each new one to the least busy process.

Helpers share the database and the media folder. Through the server they also share signals, request
rates and metrics, so that all of them together act as one process.
"""

import asyncio
import logging
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from aiohttp import web
from prometheus_client import Metric

from api.server.helpers.link import (
    REPORT_EVERY_S,
    Closed,
    Link,
    Spent,
    Start,
    Topic,
    Wake,
    installed_code,
)
from api.server.services import ProcessView, Services
from stepruntime.worker.loop import GRACE_S
from store.errors import StoreUnavailableError
from store.loops import run_all, run_until_one_ends
from store.monitoring.metrics import with_counts_of

log = logging.getLogger(__name__)

CONNECTIONS_EACH = 32  # once every process has so many, another is worth its memory
MOST_HELPERS = 3  # a quarter of a request's work is in SQLite's one turn to write

_PAUSE_AFTER_LOSS_S = 60.0
_ANSWER_LIMIT_S = 2.0


class _Helper:
    def __init__(self) -> None:
        self.connection_count = 0
        self.unsent = asyncio.Queue[socket.socket]()
        self.link: Link | None = None
        self.metrics: list[Metric] = []  # as it last gave them
        self.is_stopping = asyncio.Event()


class _HandOver(asyncio.Protocol):
    def __init__(self, take: Callable[[socket.socket], None]) -> None:
        self._take = take

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        try:
            self._take(transport.get_extra_info("socket").dup())
        finally:
            cast(asyncio.Transport, transport).abort()  # before a byte is read


class Helpers(ProcessView):
    def __init__(self, services: Services, server: web.Server, most: int) -> None:
        self._services = services
        self._server = server
        self._most = most
        self._code = installed_code()
        self._running: dict[_Helper, asyncio.Task[None]] = {}
        self._ended_metrics: list[Metric] = []  # or counters would fall
        self._lost_s = -_PAUSE_AFTER_LOSS_S
        self._accepted_count = 0  # by this process, and not yet among the server's connections
        services.store.database.signals.pass_on = lambda names: self._tell(Wake(set(names)))

    def protocol(self) -> asyncio.Protocol:
        """Return what is to serve a new connection."""
        own_count = len(self._server.connections) + self._accepted_count
        least = min(self._running, key=lambda helper: helper.connection_count, default=None)
        if least and least.connection_count >= own_count:
            least = None
        may_start = time.monotonic() - self._lost_s >= _PAUSE_AFTER_LOSS_S
        is_crowded = (least.connection_count if least else own_count) >= CONNECTIONS_EACH
        if is_crowded and may_start and len(self._running) < self._most:
            if not self._running:
                self._services.rates.take_counts()  # which are of all the time until now
            least = _Helper()
            self._running[least] = asyncio.create_task(self._run(least))
        if least:
            least.connection_count += 1
            return _HandOver(least.unsent.put_nowait)
        self._accepted_count += 1
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, self._note_made)  # which is after `connection_made`
        return self._server()

    async def stop(self) -> None:
        """Give helpers as long as the server has to finish their requests."""
        for helper in self._running:
            helper.is_stopping.set()
        await run_all([*self._running.values()])

    async def metrics(self) -> list[Metric]:
        async def renew(helper: _Helper) -> None:
            with suppress(StoreUnavailableError):
                if helper.link:
                    helper.metrics = await helper.link.ask("metrics", _ANSWER_LIMIT_S)

        await run_all(map(renew, [*self._running]))
        others = [self._ended_metrics, *(helper.metrics for helper in self._running)]
        return with_counts_of(await super().metrics(), others)

    def _note_made(self) -> None:
        self._accepted_count -= 1

    def _tell(self, message: object, but: _Helper | None = None) -> None:
        for helper in self._running:
            if helper.link and helper is not but:
                helper.link.send(message)

    def _hear(self, helper: _Helper, message: object) -> None:
        match message:
            case Closed(connection_count):
                helper.connection_count -= connection_count
                return
            case Wake(names):
                self._services.store.database.signals.wake_here(names)
            case Spent(counts):
                self._services.rates.add(counts, self._services.store.database.clock())
        self._tell(message, but=helper)

    async def _answer(self, topic: Topic) -> object:
        return await (self.metrics() if topic == "metrics" else self.failing_loops())

    async def _run(self, helper: _Helper) -> None:
        try:
            status = await self._status_of(helper)
            if not helper.is_stopping.is_set():
                log.warning("A process for requests ended with status %d", status)
        except OSError as error:
            log.warning("A process for requests cannot start: %s", error)
        finally:
            del self._running[helper]
            self._ended_metrics = with_counts_of(helper.metrics, [self._ended_metrics])
            self._lost_s = time.monotonic()
            while not helper.unsent.empty():
                helper.unsent.get_nowait().close()

    async def _status_of(self, helper: _Helper) -> int:
        (messages, its_messages), (sockets, its_sockets) = socket.socketpair(), socket.socketpair()
        with messages, sockets:
            with its_messages, its_sockets:
                ends = (its_messages.fileno(), its_sockets.fileno())
                command = (sys.executable, "-P", "-m", f"{__package__}.child", *map(str, ends))
                process = await asyncio.create_subprocess_exec(*command, pass_fds=ends)
            log.info("Starting another process for requests, with the id %d", process.pid)
            services, link = self._services, await Link.over(messages)
            link.send(Start(services.settings, services.roles, services.offer, self._code))
            helper.link = link
            try:
                await run_until_one_ends(
                    link.serve(partial(self._hear, helper), self._answer),
                    self._hand_over(helper, sockets),
                    self._report(),
                    _stop_when_told(helper, process),
                )
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), _ANSWER_LIMIT_S)
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
            return await process.wait()

    async def _hand_over(self, helper: _Helper, sockets: socket.socket) -> None:
        with suppress(ConnectionError):
            while True:
                with await helper.unsent.get() as connection:
                    # It blocks while the helper is starting, once a few hundred are waiting.
                    await asyncio.to_thread(socket.send_fds, sockets, [b"."], [connection.fileno()])

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(REPORT_EVERY_S)
            if counts := self._services.rates.take_counts():
                self._tell(Spent(counts))


async def _stop_when_told(helper: _Helper, process: asyncio.subprocess.Process) -> None:
    await helper.is_stopping.wait()
    with suppress(ProcessLookupError):
        process.terminate()
    await asyncio.sleep(GRACE_S)
