"""Signing in to the dashboard: a key is exchanged for a cookie that scripts cannot read."""

from contextlib import suppress

from aiohttp import web
from pydantic import Field

from api import origins, views
from api.auth import SESSION_COOKIE, signed_in
from api.call import API_ONLY, API_PREFIX, valid
from api.replies import json_reply
from api.request_body import put_off_continue, read_json
from api.services import SERVICES
from fragline.errors import Refusal
from fragline.validation import StrictModel
from store import access, keys
from store.tokens import Session, SessionTokens

open_routes = web.RouteTableDef()

_PATH = API_PREFIX + "/session"


class SignIn(StrictModel):
    key: str = Field(max_length=1024)


def _is_https(request: web.Request) -> bool:
    """The server sits behind a TLS proxy, so the page's own origin tells best."""
    told = request.headers.get("Origin") or request.headers.get("X-Forwarded-Proto")
    return (told or request.app[SERVICES].settings.public_url or "").startswith("https")


def _set_cookie(request: web.Request, response: web.Response, value: str, age_s: int) -> None:
    is_https = _is_https(request) or None
    response.set_cookie(
        SESSION_COOKIE, value, max_age=age_s, httponly=True, samesite="Strict", secure=is_https
    )


@open_routes.post(_PATH, expect_handler=put_off_continue)
async def create_session(request: web.Request) -> web.Response:
    (services := request.app[SERVICES]).check_role(API_ONLY)
    origins.check_not_forged(request.headers, services.settings.public_url)
    database, presented = services.store.database, valid(SignIn, await read_json(request)).key
    key = await database.glance(keys.authenticate, presented.strip())
    if key is None:
        raise Refusal("unauthorized", "This key is not valid, or it was revoked.")
    if access.device_of(key):
        raise Refusal("forbidden", "An 'ingest' key cannot sign in. Use one of the scope 'full'.")
    session = Session.new(key.id, database.clock())
    response = json_reply(views.session(await database.read(keys.get_key, key.id), session))
    cookie = services.session_tokens.make(session)
    _set_cookie(request, response, cookie, SessionTokens.lifetime_ms // 1000)
    return response


@open_routes.get(_PATH, allow_head=False)
async def get_session(request: web.Request) -> web.Response:
    (services := request.app[SERVICES]).check_role(API_ONLY)
    call = await signed_in(request, services)
    assert call.session
    key = await call.database.read(keys.get_key, call.key.id)
    return json_reply(views.session(key, call.session))


@open_routes.delete(_PATH)
async def delete_session(request: web.Request) -> web.Response:
    (services := request.app[SERVICES]).check_role(API_ONLY)
    origins.check_not_forged(request.headers, services.settings.public_url)
    database, cookie = services.store.database, request.cookies.get(SESSION_COOKIE, "")
    with suppress(Refusal):  # it has ended already
        session = services.session_tokens.check(cookie, database.clock())
        await database.write(keys.end_session, session)
    response = web.Response(status=204)
    _set_cookie(request, response, "", 0)
    return response
