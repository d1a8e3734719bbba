"""Finds the key behind a request, and checks that it opens the route.

Revoking a key takes effect at once. Only a file's next fragment is let in on the key of the one
before, and its commit checks that key.
"""

import base64
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from aiohttp import web

from api.http import cors
from api.http.media_urls import check_grant
from api.http.request import AuthenticatedRequest
from api.http.routing import Access, Route
from api.server.services import Services
from fragline.errors import Refusal
from ingest.fragments.open_files import Sender
from store.access import devices, keys, sight
from store.access.permissions import has_expired
from store.access.tokens import NO_KEY, MediaTokens, UploadTokens
from store.clips.model import check_clip_seen
from store.database import Reader
from store.database.schema import KeyRow
from store.errors import StoreUnavailableError

SESSION_COOKIE = "fragline_session"


async def authorized(
    request: web.Request, services: Services, route: Route
) -> AuthenticatedRequest:
    if route.checks_key_at_commit and (call := _as_the_fragment_before(request, services)):
        await admit(call)
        return call
    call = await _identified(request, services, route)
    await admit(call)
    if devices.device_of(call.key):
        await _check_device(call, route)
    elif route.access is not Access.SESSION:
        call.check_may(route.needs)
        await _check_sight(call, route)
    return call


async def admit(call: AuthenticatedRequest) -> None:
    """Refuse a key that has expired or asks too often, and note that it was used."""
    now_ms = call.database.clock()
    if has_expired(call.key, now_ms):
        raise Refusal("unauthorized", "The key has expired.")
    call.count_toward_rate()
    if keys.is_use_unnoted(call.key, now_ms):
        with suppress(StoreUnavailableError):  # a full disk must not stop a delete, or a read
            await call.database.write(keys.note_use, call.key.id)


def sender_of(call: AuthenticatedRequest) -> Sender:
    # A token or a session ends by itself, and an edit can move a file out of a person's sight.
    is_by_key = not (call.is_by_upload_token or call.session)
    may_repeat = is_by_key and (devices.device_of(call.key) or not sight.is_narrow(call.key))
    return Sender(call.key, _header_sha256(call.request) if may_repeat else None)


def _as_the_fragment_before(
    request: web.Request, services: Services
) -> AuthenticatedRequest | None:
    known = services.receiver.open_files.get(request.match_info["file_id"])
    if not (known and known.sender and str(known.next_number) == request.match_info["index"]):
        return None
    key, header_sha256 = known.sender
    now_ms = services.store.database.clock()
    if header_sha256 != _header_sha256(request) or keys.is_use_unnoted(key, now_ms):
        return None
    _check_no_guest(request, services)
    return AuthenticatedRequest(request, services, key)


def _header_sha256(request: web.Request) -> bytes:
    return hashlib.sha256(
        request.headers.get("Authorization", "").encode(errors="replace")
    ).digest()


async def _check_device(call: AuthenticatedRequest, route: Route) -> None:
    if route.access not in (Access.DEVICE, Access.CAMERA):
        raise Refusal("forbidden", "An 'ingest' key only uploads, and starts and reads runs.")
    for thing, check in (("file", devices.check_file), ("run", devices.check_run)):
        if f"{thing}_id" in call.request.match_info:
            await call.database.read_inline(check, call.key, call.id(thing))


async def _check_sight(call: AuthenticatedRequest, route: Route) -> None:
    """Refuse a path that names what the key does not see."""
    if not sight.is_narrow(call.key):
        return
    checks: dict[str, Callable[[Reader, KeyRow, str], None]] = {
        "file": partial(sight.check_file, is_for_media=route.needs == "watch"),
        "run": sight.check_run,
        "review": sight.check_review,
        "share": sight.check_share,
        "clip": check_clip_seen,
    }
    for thing, check in checks.items():
        if f"{thing}_id" in call.request.match_info:
            await call.database.read_inline(check, call.key, call.id(thing))


async def _identified(
    request: web.Request, services: Services, route: Route
) -> AuthenticatedRequest:
    if route.access is Access.SESSION:
        return await _signed_in(request, services)
    presented = _credential(request, route.access)
    if presented.startswith(UploadTokens.prefix):
        key = await _key_of_upload_token(request, services, route, presented)
        return AuthenticatedRequest(request, services, key, is_by_upload_token=True)
    if presented and not presented.startswith(MediaTokens.prefix):
        _check_no_guest(request, services)
        found = await services.store.database.read_inline(keys.authenticate, presented)
        return AuthenticatedRequest(request, services, _known(found))
    if token := presented or request.query.get("media_token"):
        return await _by_media_token(request, services, route, token)
    if SESSION_COOKIE not in request.cookies:
        raise Refusal("unauthorized")
    return await _signed_in(request, services)


async def _signed_in(request: web.Request, services: Services) -> AuthenticatedRequest:
    database, cookie = services.store.database, request.cookies.get(SESSION_COOKIE)
    if cookie is None:
        raise Refusal("unauthorized", "Sign in first.")
    _check_no_guest(request, services)
    session = services.session_tokens.check(cookie, database.clock())
    # Tabs share one cookie, and a page that one person left open must not act as the next.
    if request.headers.get("Fragline-Key-Id", session.key_id) != session.key_id:
        raise Refusal("unauthorized", "Another key has signed in since. Sign in again.")
    if request.method not in ("GET", "HEAD") or "X-HTTP-Method-Override" in request.headers:
        cors.check_not_forged(request.headers, services.settings.public_url)
    key = await database.read_inline(keys.key_of_session, session)
    if key is None:
        raise Refusal("unauthorized", "The session has ended. Sign in again.")
    return AuthenticatedRequest(request, services, key, session)


async def _key_of_upload_token(
    request: web.Request, services: Services, route: Route, token: str
) -> KeyRow:
    database = services.store.database
    grant = services.upload_tokens.check(token, database.clock())
    if not route.takes_upload_token or grant.file_id != request.match_info["file_id"].lower():
        raise Refusal("forbidden", "An upload token only uploads its own file. Use a key.")
    return _known(await database.read_inline(keys.active_key, grant.key_id))


async def _by_media_token(
    request: web.Request, services: Services, route: Route, token: str
) -> AuthenticatedRequest:
    database = services.store.database
    grant = services.tokens.check(token, database.clock())
    if route.access is not Access.MEDIA_TOKEN:
        raise Refusal("forbidden")
    check_grant(grant, request)
    if grant.key_id == NO_KEY:
        key = await database.read_inline(devices.stand_in_key, grant.file_id)
    else:
        key = await database.read_inline(keys.active_key, grant.key_id)
    return AuthenticatedRequest(request, services, _known(key), media_grant=grant)


def _known(key: KeyRow | None) -> KeyRow:
    if key is None:
        raise Refusal("unauthorized")
    return key


def _check_no_guest(request: web.Request, services: Services) -> None:
    if cors.guest_origin(request.headers, services.settings):
        message = "A page from another origin needs a token, from POST /files/:id/upload-token."
        raise Refusal("forbidden", f"{message} Keep keys on your server.")


def _credential(request: web.Request, rule: Access) -> str:
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and rule is Access.CAMERA:
        with suppress(ValueError):
            return base64.b64decode(text).decode("latin-1").partition(":")[2]
    return text.strip() if scheme.lower() == "bearer" else ""
