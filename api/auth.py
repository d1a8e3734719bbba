"""Finds the key behind a request. Nothing is cached, so revoking a key takes effect at once."""

from aiohttp import web

from api import tokens
from api.services import Services
from fragline.errors import Refusal
from store.database import Record
from store.keys import active_key, authenticate


async def key_of(request: web.Request, services: Services, takes_media_token: bool) -> Record:
    database = services.store.database
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    if bearer and not bearer.startswith(tokens.PREFIX):
        key = await database.glance(authenticate, bearer)
    elif token := bearer or request.query.get("media_token"):
        grant = services.tokens.check(token, database.clock())
        if not takes_media_token or grant.file_id != request.match_info["file_id"].lower():
            raise Refusal("forbidden")
        key = await database.glance(active_key, grant.key_id)
    else:
        key = None
    if key is None:
        raise Refusal("unauthorized")
    return key
