"""Finds the key behind a request, and checks that it opens the route.

Nothing is cached, so revoking a key takes effect at once.
"""

import base64
from contextlib import suppress

from aiohttp import web

from api.call import Access, Call
from api.services import Services
from fragline.errors import Refusal
from store import access, tokens
from store.database import Record
from store.keys import active_key, authenticate


async def authorized(request: web.Request, services: Services, rule: Access) -> Call:
    call = Call(request, services, await _key_of(request, services, rule))
    if access.device_of(call.key) is None:
        return call
    if rule not in (Access.DEVICE, Access.CAMERA):
        raise Refusal("forbidden", "An 'ingest' key only uploads, and starts and reads runs.")
    if "file_id" in request.match_info:
        await call.database.glance(access.check_file, call.key, call.id("file"))
    if "run_id" in request.match_info:
        await call.database.glance(access.check_run, call.key, call.id("run"))
    return call


async def _key_of(request: web.Request, services: Services, rule: Access) -> Record:
    database, presented = services.store.database, _credential(request, rule)
    if presented and not presented.startswith(tokens.PREFIX):
        key = await database.glance(authenticate, presented)
    elif token := presented or request.query.get("media_token"):
        grant = services.tokens.check(token, database.clock())
        if rule is not Access.MEDIA_TOKEN or grant.file_id != request.match_info["file_id"].lower():
            raise Refusal("forbidden")
        if grant.key_id == tokens.NO_KEY:
            key = await database.glance(access.stand_in_key, grant.file_id)
        else:
            key = await database.glance(active_key, grant.key_id)
    else:
        key = None
    if key is None:
        raise Refusal("unauthorized")
    return key


def _credential(request: web.Request, rule: Access) -> str:
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and rule is Access.CAMERA:
        with suppress(ValueError):
            return base64.b64decode(text).decode("latin-1").partition(":")[2]
    return text.strip() if scheme.lower() == "bearer" else ""
