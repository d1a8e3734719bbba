"""A helper: it serves the connections that its server gives it, and ends when that does."""

import asyncio
import logging
import os
import signal
import socket
import sys
from contextlib import ExitStack

from aiohttp import web
from prometheus_client import Metric

from api.server import engine, process
from api.server.backends import make_store
from api.server.helpers.link import REPORT_EVERY_S, Closed, Link, Spent, Start, Wake, installed_code
from api.server.logs import start_logging
from api.server.services import ProcessView, Services
from api.server.settings import Role
from scheduler.service import Scheduler
from stepruntime.worker.loop import GRACE_S
from store.custody.purge import drop_copies_for_ever
from store.loops import keep_running, run_until_one_ends
from windower import service as windower

_ANSWER_LIMIT_S = 3.0


class _ServersView(ProcessView):
    def __init__(self, link: Link) -> None:
        self._link = link

    async def metrics(self) -> list[Metric]:
        return list(await self._link.ask("metrics", _ANSWER_LIMIT_S))

    async def failing_loops(self) -> list[str]:
        return list(await self._link.ask("failing_loops", _ANSWER_LIMIT_S))


async def _serve(messages: socket.socket, sockets: socket.socket) -> None:
    link = await Link.over(messages)
    start: Start = await link.receive()
    if start.code != installed_code():  # it would migrate the database under its server
        sys.exit("Fragline was upgraded while it ran. Restart it to use every core again.")
    settings, stop = start.settings, asyncio.Event()
    start_logging(logging.getLevelNamesMapping()[settings.log_level.upper()], settings.log_format)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with make_store(settings, start.roles).opened() as store:
        services = engine.make_services(store, settings, start.roles, start.offer)
        services.processes = _ServersView(link)
        store.database.signals.pass_on = lambda names: link.send(Wake(set(names)))
        async with engine.answering(services) as server:
            process.tune_memory()
            with _consuming_inline(services):
                await run_until_one_ends(
                    _follow(link, services),
                    _take_connections(sockets, server, link, services),
                    _drain_when(stop, services),
                    keep_running("The dropping of copies", lambda: drop_copies_for_ever(store)),
                )


def _consuming_inline(services: Services) -> ExitStack:
    """Cut and schedule in a fragment's own commit. What that leaves is the server's to do."""
    stack, consuming = ExitStack(), services.store.database.consuming_inline
    if Role.WINDOWER in services.roles:
        stack.enter_context(consuming("windower", windower.advance_files))
    if Role.SCHEDULER in services.roles:
        scheduler = Scheduler(services.store, services.settings.retry_base_ms)
        stack.enter_context(consuming("scheduler", scheduler.advance_files))
    return stack


async def _follow(link: Link, services: Services) -> None:
    def hear(message: object) -> None:
        match message:
            case Wake(names):
                services.store.database.signals.wake_here(names)
            case Spent(counts):
                services.rates.add(counts, services.store.database.clock())

    await link.serve(hear, lambda _: ProcessView().metrics())
    os._exit(1)  # the server was killed, and its next start must find nothing of it


async def _take_connections(
    sockets: socket.socket, server: web.Server, link: Link, services: Services
) -> None:
    loop, making, open_count = asyncio.get_running_loop(), set[asyncio.Task[object]](), 0

    def take() -> None:
        nonlocal open_count
        _, descriptors, _, _ = socket.recv_fds(sockets, 1, 1)
        open_count += 1
        for descriptor in descriptors:  # none, if this process has too many open
            os.set_inheritable(descriptor, False)
            made = loop.connect_accepted_socket(server, socket.socket(fileno=descriptor))
            making.add(task := asyncio.create_task(made))
            task.add_done_callback(making.discard)

    loop.add_reader(sockets, take)
    try:
        while True:
            await asyncio.sleep(REPORT_EVERY_S)
            if (closed_count := open_count - len(making) - len(server.connections)) > 0:
                open_count -= closed_count
                link.send(Closed(closed_count))
            if counts := services.rates.take_counts():
                link.send(Spent(counts))
    finally:
        loop.remove_reader(sockets)


async def _drain_when(stop: asyncio.Event, services: Services) -> None:
    await stop.wait()
    await services.traffic.drain(GRACE_S)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which tells this
    messages, sockets = (socket.socket(fileno=int(each)) for each in sys.argv[1:])
    for end in (messages, sockets):
        end.set_inheritable(False)
    asyncio.run(_serve(messages, sockets))


if __name__ == "__main__":
    main()
