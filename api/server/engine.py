"""The one place where roles are wired together and run."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from yarl import URL

from api.http.app import create_app
from api.http.request import API_PREFIX
from api.server.backends import secret_key
from api.server.helpers.pool import MOST_HELPERS, Helpers
from api.server.services import Services
from api.server.settings import Role, Settings
from ingest.idle import seal_for_ever
from scheduler.control.retention import expire_for_ever
from scheduler.service import Scheduler
from stepruntime.clips.clipper import clipper
from stepruntime.convert.conversion import converter
from stepruntime.outbound.caller import Caller
from stepruntime.outbound.deliverer import Deliverer
from stepruntime.outbound.signed_requests import outgoing
from stepruntime.process.cores import core_count
from stepruntime.process.protocol import Models
from stepruntime.worker.functions import Offer, find_functions, offer_for_ever
from stepruntime.worker.loop import GRACE_S, Worker
from store.clips import planning
from store.custody.compaction import compact_for_ever
from store.custody.pruning import prune_for_ever
from store.custody.purge import drop_copies_for_ever, purge_for_ever
from store.custody.sweep import sweep_daily
from store.database.sqlite.database import SqliteDatabase
from store.errors import SetupError, StoreUnavailableError
from store.findings.backfill import index_earlier_runs
from store.fleet.health import tell_of_silence_for_ever
from store.installation import API_ADDRESS, overwrite, recall
from store.loops import keep_running, run_all, run_until_one_ends
from store.store import Store
from windower import service as windower


def make_services(
    store: Store, settings: Settings, roles: Collection[Role], offer: Offer | None = None
) -> Services:
    return Services(store, settings, frozenset(roles), secret_key(settings), offer or Offer())


async def find_offer(settings: Settings, roles: Collection[Role]) -> Offer:
    """Return the functions that this process will run, or raise `SetupError`."""
    if Role.WORKER not in roles:
        return Offer()
    offer = Offer(await find_functions(settings.steps), settings.only_steps)
    if not offer.queues:
        raise SetupError("--only-steps needs some: give --steps FILE, or install an entry point.")
    return offer


def _loops(services: Services) -> dict[str, Callable[[], Awaitable[object]]]:
    """Return the lasting work of the process's roles, by name. Each may be started again."""
    store, settings = services.store, services.settings
    loops: dict[str, Callable[[], Awaitable[object]]] = {"The reserve": store.database.room.watch}
    if services.roles & {Role.INGEST, Role.WINDOWER, Role.SCHEDULER}:
        loops["The relay"] = store.events.relay
    if Role.INGEST in services.roles:
        limits_ms = (settings.idle_upload_ms, settings.reconnect_ms)
        seal_idle = partial(seal_for_ever, store.database, services.receiver, *limits_ms)
        loops["The sealing of idle uploads"] = seal_idle
    if Role.WINDOWER in services.roles:
        loops["The windower"] = partial(windower.consume, store)
        loops["The windower's sweep"] = partial(windower.catch_up, store)
    if Role.SCHEDULER in services.roles:
        loops["The scheduler"] = lambda: Scheduler(store, settings.retry_base_ms).run()
        loops["The planning of clips"] = partial(planning.advance_for_ever, store.database)
        loops["The upkeep"] = partial(_upkeep, store, settings)
    if settings.s3_url:
        loops["The dropping of copies"] = partial(drop_copies_for_ever, store)
    if Role.WORKER in services.roles:
        thread_count = max(1, core_count() // settings.workers)
        models = Models(
            settings.whisper_model, settings.face_model, settings.text_model, thread_count
        )
        api_url, slots = partial(_api_url, services), (settings.workers, settings.lease_ms)
        loops["The worker"] = lambda: Worker(store, *slots, models, api_url, services.offer).run()
        if names := services.offer.sources:
            loops["The offering of functions"] = partial(offer_for_ever, store.database, names)
        if services.offer.is_exclusive:
            return loops
        loops["The converter"] = lambda: converter(store, settings.data, *slots).run()
        loops["The making of clips"] = lambda: clipper(store, *slots).run()
        loops["The calling of endpoints and webhooks"] = partial(_call_out, services)
    return loops


async def _upkeep(store: Store, settings: Settings) -> None:
    """Run the upkeep jobs, in one process at a time."""
    # The jobs share a lock, which on PostgreSQL takes a connection.
    jobs = {
        "The sweep": partial(sweep_daily, store.database, store.blobs),
        "The purge": partial(purge_for_ever, store),
        "The pruning": partial(prune_for_ever, store.database),
        "The indexing of earlier runs": partial(index_earlier_runs, store.database),
        "The watch for silence": partial(
            tell_of_silence_for_ever, store.database, settings.silent_after_ms
        ),
    }
    if isinstance(store.database, SqliteDatabase):
        jobs["Compaction"] = partial(compact_for_ever, store.database)
    if settings.retention.shortest_ms is not None:
        jobs["Retention"] = partial(expire_for_ever, store.database, settings.retention)
    await store.database.exclusively(
        "sweep", lambda: run_until_one_ends(*(keep_running(*job) for job in jobs.items()))
    )


async def _call_out(services: Services) -> None:
    database, settings = services.store.database, services.settings
    async with outgoing(settings.allow_private_endpoints) as out:
        api_url, lease_ms = partial(_api_url, services), settings.lease_ms
        caller = Caller(database, out, services.secret_key, api_url, settings.max_calls, lease_ms)
        times_ms = (settings.retry_base_ms, lease_ms)
        deliverer = Deliverer(database, out, services.vault, *times_ms, services.tokens, api_url)
        await run_until_one_ends(caller.run(), deliverer.run())


async def _api_url(services: Services) -> str:
    """Return the base of the URLs that steps hand out. A worker's own address serves none."""
    own_url = next(iter(services.own_urls), None) if Role.API in services.roles else None
    url = services.settings.public_url or own_url
    url = url or await services.store.database.read_inline(recall, API_ADDRESS)
    if url is None:
        raise StoreUnavailableError("No process has the role 'api' yet. Set FRAGLINE_PUBLIC_URL.")
    return url + API_PREFIX


@asynccontextmanager
async def running_roles(services: Services) -> AsyncIterator[None]:
    """Run the roles that answer no requests. On the way out they finish or hand back their work."""
    tasks = [asyncio.create_task(keep_running(*loop)) for loop in _loops(services).items()]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def answering(services: Services) -> AsyncIterator[web.Server]:
    """Give what serves each connection."""
    runner = web.AppRunner(create_app(services), access_log=None, shutdown_timeout=0.25)
    await runner.setup()
    assert runner.server
    close_silent = partial(services.connections.close_silent_for_ever, runner.server)
    closing = asyncio.create_task(keep_running("The closing of silent connections", close_silent))
    try:
        yield runner.server
    finally:
        closing.cancel()
        await runner.cleanup()


@asynccontextmanager
async def listening(
    services: Services, host: str, port: int, most_helpers: int = 0
) -> AsyncIterator[str]:
    """Serve HTTP, and give its address. On the way out, requests in hand get time to finish."""
    async with answering(services) as server:
        helpers = Helpers(services, server, most_helpers) if most_helpers else None
        services.processes = helpers or services.processes
        listener = await _listener(helpers.protocol if helpers else server, host, port)
        url = URL.build(scheme="http", host=host, port=listener.sockets[0].getsockname()[1])
        is_any = host in ("0.0.0.0", "::")
        services.own_urls.append(str(url.with_host(socket.gethostname()) if is_any else url))
        try:
            if Role.API in services.roles:
                address = services.settings.public_url or services.own_urls[0]
                await services.store.database.write(overwrite, API_ADDRESS, address)
            yield str(url)
        finally:
            listener.close()
            await run_all([services.traffic.drain(GRACE_S), *([helpers.stop()] if helpers else [])])


def helpers_allowed(settings: Settings, roles: Collection[Role]) -> int:
    """Return how many more processes may take requests. A cluster's operator starts them."""
    is_one_machine = Role.INGEST in roles and not settings.database_url
    return min(core_count() - 1, MOST_HELPERS) if is_one_machine else 0


async def _listener(
    protocol: Callable[[], asyncio.Protocol], host: str, port: int
) -> asyncio.Server:
    try:
        return await asyncio.get_running_loop().create_server(protocol, host, port, backlog=1024)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        message = f"Cannot listen on {host}:{port}: {cause}. Check --host and --port."
        raise SetupError(message) from error
