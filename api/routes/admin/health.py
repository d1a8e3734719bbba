"""What a supervisor or a load balancer asks. No key is needed."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web

from api.http.replies import json_reply
from api.server.services import SERVICES, ProcessView
from api.server.settings import Role
from store.database import Database
from store.disk.room import Room
from store.errors import StorageFullError, StoreUnavailableError
from store.events.set_aside import count_set_aside

routes = web.RouteTableDef()

_CHECK_LIMIT_S = 3.0


@routes.get("/healthz")
async def is_alive(_: web.Request) -> web.Response:
    return json_reply({"status": "ok"})


@routes.get("/readyz")
async def is_ready(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    store = services.store
    checks = {
        "database": _check_database(store.database),
        "media": store.blobs.check(),
        "events": store.events.check(),
        "disk": _check_room(store.database.room),
        "loops": _check_loops(services.processes),
    }
    found = dict(zip(checks, await asyncio.gather(*map(_result, checks.values())), strict=True))
    missing = [name for name, result in found.items() if isinstance(result, str)]
    body = {
        "roles": sorted(services.roles),
        "services": {name: found[name] if name in missing else "ok" for name in found},
        "missing": missing,
        "set_aside_events": None if "database" in missing else found["database"],
    }
    # Without events, a load balancer must go on sending uploads to a receiver.
    can_do_without = set() if services.roles & {Role.WINDOWER, Role.SCHEDULER} else {"events"}
    if Role.API in services.roles:
        can_do_without.add("disk")  # and deletes, which are what frees a full one
    if can_do_without.issuperset(missing) and not services.traffic.is_draining:
        return json_reply({"status": "degraded" if missing else "ready", **body})
    message = " ".join(str(found[name]) for name in missing) or "The process is stopping."
    refusal = {"status": "unavailable", "error": "unavailable", "message": message}
    response = json_reply(refusal | body, 503)
    response.headers["Retry-After"] = "1"
    return response


async def _check_database(database: Database) -> int:
    """Return the number of events that are set aside."""
    database.check_writer()
    return await database.read(count_set_aside)


async def _check_room(room: Room) -> None:
    if room.is_full:
        raise StorageFullError("The disk is full, so uploads are refused. Delete some files.")


async def _check_loops(processes: ProcessView) -> None:
    if names := await processes.failing_loops():
        raise StoreUnavailableError(f"{', '.join(names)} keeps failing. The log has the cause.")


async def _result(check: Awaitable[object]) -> object:
    """Return a check's result, or a text that says why it failed."""
    try:
        return await asyncio.wait_for(check, _CHECK_LIMIT_S)
    except StoreUnavailableError as error:
        return str(error)
    except TimeoutError:
        return f"No answer in {_CHECK_LIMIT_S:g} s."
