"""What a supervisor or a load balancer asks. No key is needed."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web
from sqlalchemy import select

from api.replies import json_reply
from api.services import SERVICES
from store.errors import StoreUnavailableError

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
        "database": store.database.read(lambda reader: reader.value(select(1))),
        "media": store.blobs.check(),
        "events": store.events.check(),
    }
    states = dict(zip(checks, await asyncio.gather(*map(_state, checks.values())), strict=True))
    missing = [name for name, state in states.items() if state != "ok"]
    body = {"roles": sorted(services.roles), "services": states, "missing": missing}
    if not missing and not services.traffic.is_draining:
        return json_reply({"status": "ready", **body})
    message = " ".join(states[name] for name in missing) or "The process is stopping."
    refusal = {"status": "unavailable", "error": "unavailable", "message": message}
    response = json_reply(refusal | body, 503)
    response.headers["Retry-After"] = "1"
    return response


async def _state(check: Awaitable[object]) -> str:
    try:
        await asyncio.wait_for(check, _CHECK_LIMIT_S)
    except StoreUnavailableError as error:
        return str(error)
    except TimeoutError:
        return f"No answer in {_CHECK_LIMIT_S:g} s."
    return "ok"
