"""`/metrics`, for Prometheus. No key is needed, so it holds counts and ids alone."""

import asyncio
import math
import shutil
from collections.abc import Awaitable
from typing import TypeVar

from aiohttp import web
from prometheus_client import Metric
from prometheus_client.exposition import choose_encoder

from api.server.services import SERVICES, Services
from api.server.settings import Role
from store.errors import StoreUnavailableError
from store.events.base import CONSUMERS
from store.events.table import unread_rows
from store.summaries.backlog import gauge, gauges, read_backlog

T = TypeVar("T")

routes = web.RouteTableDef()

_READ_LIMIT_S = 4.0  # well within the 10 s that Prometheus waits


class _Collected(list[Metric]):
    def collect(self) -> list[Metric]:
        return self


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    free_bytes = shutil.disk_usage(services.settings.data).free
    found = _Collected([gauge("data_free_bytes", "Free in the data folder.", free_bytes)])
    is_full = services.store.database.room.is_full
    found.append(gauge("storage_full", "Whether new bytes are refused for lack of room.", is_full))
    found += await services.processes.metrics()
    if Role.SCHEDULER in services.roles:
        found += await _of_installation(services)
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    body = await asyncio.to_thread(encode, found)
    return web.Response(body=body, headers={"Content-Type": content_type})


async def _of_installation(services: Services) -> list[Metric]:
    # What cannot be read is left out, and the rest is still given.
    database = services.store.database
    backlog, in_rows, in_log = await asyncio.gather(
        _if_answered(
            database.read(read_backlog, database.clock(), services.settings.silent_after_ms)
        ),
        _if_answered(database.read(unread_rows)),
        _if_answered(services.store.events.lag()),
    )
    counts = (in_rows or {}) | (dict.fromkeys(CONSUMERS, math.nan) if in_log is None else in_log)
    lags: dict[tuple[str, ...], float] = {(name,): count for name, count in counts.items()}
    answers = {"database": backlog, "events": in_log}
    is_up: dict[tuple[str, ...], float] = {(n,): got is not None for n, got in answers.items()}
    return [
        *(backlog or []),
        gauges("consumer_lag_events", "Events that are not yet handled.", ["consumer"], lags),
        gauges("service_up", "Whether it answered for these metrics.", ["service"], is_up),
    ]


async def _if_answered(read: Awaitable[T]) -> T | None:
    try:
        return await asyncio.wait_for(read, _READ_LIMIT_S)
    except (StoreUnavailableError, TimeoutError):
        return None
