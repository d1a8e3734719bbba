"""Signing in to the dashboard: a key is exchanged for a cookie that scripts cannot read."""

from contextlib import suppress

from aiohttp import web
from pydantic import Field

from api import views
from api.http import cors
from api.http.auth import SESSION_COOKIE, admit
from api.http.inputs import JsonBody
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest, Request
from api.http.routing import Access, Header, Routes
from fragline import resources as r
from fragline.errors import Refusal
from fragline.validation import StrictModel
from store.access import audit, devices, keys
from store.access.tokens import SessionGrant

routes = Routes()

_REQUESTED_WITH = Header(
    "X-Requested-With", "No form can send it.", {"type": "string", "const": "Fragline"}, True
)
_COOKIE = Header("Set-Cookie", "HttpOnly, and SameSite=Strict.", is_required=True)


class _SignIn(StrictModel):
    key: str = Field(max_length=1024)


def _is_https(visit: Request) -> bool:
    # The server sits behind a TLS proxy, so the page's own origin tells best.
    told = visit.request.headers.get("Origin") or visit.request.headers.get("X-Forwarded-Proto")
    return (told or visit.services.settings.public_url or "").startswith("https")


def _set_cookie(visit: Request, response: web.Response, value: str, age_s: int) -> None:
    is_https = _is_https(visit) or None
    response.set_cookie(
        SESSION_COOKIE, value, max_age=age_s, httponly=True, samesite="Strict", secure=is_https
    )


@routes.on(
    "POST", "/session", access=Access.OPEN, headers=[_REQUESTED_WITH], reply_headers=[_COOKIE]
)
async def create_session(visit: Request, body: JsonBody[_SignIn]) -> Json[r.Session]:
    """Exchanges a person's key for a cookie, which lasts 12 hours."""
    cors.check_not_forged(visit.request.headers, visit.services.settings.public_url)
    key = await visit.database.read_inline(keys.authenticate, (await body.read()).key.strip())
    if key is None:
        raise Refusal("unauthorized", "This key is not valid, or it was revoked.")
    if devices.device_of(key):
        raise Refusal("forbidden", "An 'ingest' key cannot sign in. Use a person's.")
    call, tokens = (
        AuthenticatedRequest(visit.request, visit.services, key),
        visit.services.session_tokens,
    )
    await admit(call)
    session = SessionGrant.new(key.id, call.expiry_ms(tokens.lifetime_ms))
    shown = views.session(await visit.database.read(keys.get_key, key.id), session)
    entry = (call.org_id, call.actor, "session.created")
    await visit.database.write(audit.record, *entry, expires_at=shown["expires_at"])
    response = json_reply(shown)
    _set_cookie(visit, response, tokens.make(session), tokens.lifetime_ms // 1000)
    return response


@routes.on("GET", "/session", access=Access.SESSION)
async def get_session(call: AuthenticatedRequest) -> Json[r.Session]:
    assert call.session
    key = await call.database.read(keys.get_key, call.key.id)
    return json_reply(views.session(key, call.session))


@routes.on(
    "DELETE", "/session", access=Access.OPEN, statuses=(204,), gives={}, headers=[_REQUESTED_WITH]
)
async def delete_session(visit: Request) -> web.Response:
    """Signs out. A copy of the cookie stops working too."""
    cors.check_not_forged(visit.request.headers, visit.services.settings.public_url)
    cookie = visit.request.cookies.get(SESSION_COOKIE, "")
    with suppress(Refusal):  # it has ended already
        session = visit.services.session_tokens.check(cookie, visit.database.clock())
        await visit.database.write(keys.end_session, session)
    response = web.Response(status=204)
    _set_cookie(visit, response, "", 0)
    return response
