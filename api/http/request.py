"""One request, as its handler gets it."""

import re
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from api.http.body import MAX_JSON_BYTES, chunks_of, read_json
from api.http.inputs import valid
from api.http.routing import API_ONLY, API_PREFIX, FOR_UPLOADERS, INGEST_ONLY, Access, Routes
from api.server.services import Services
from fragline.errors import Refusal
from fragline.resources import Permission
from fragline.validation import UUID_PATTERN, ModelT, issue
from ingest.byte_stream.intake import TICK_S
from store.access import audit, devices, sight
from store.access.audit import Actor
from store.access.devices import device_of
from store.access.keys import active_key, key_of_session
from store.access.permissions import described, has_expired, permissions_of, within_life
from store.access.tokens import LIFETIME_MS, NO_KEY, Grant, SessionGrant
from store.clock.times import iso_time
from store.database import Database, Reader
from store.database.schema import FileRow, KeyRow
from store.errors import StoreUnavailableError
from store.paging import PageRequest

__all__ = [
    "API_ONLY",
    "API_PREFIX",
    "FOR_UPLOADERS",
    "INGEST_ONLY",
    "Access",
    "AuthenticatedRequest",
    "Request",
    "Routes",
]

KEY_CHECK_S = 2.0

_UUID = re.compile(UUID_PATTERN)
_NUMBER = re.compile("[0-9]{1,18}")

IsRepeat = Callable[[Reader], bool]  # whether a body is of bytes that are stored already


@dataclass(frozen=True)
class Request:
    request: web.Request
    services: Services

    @property
    def database(self) -> Database:
        return self.services.store.database


@dataclass(frozen=True)
class AuthenticatedRequest(Request):
    """A visit whose key is known."""

    key: KeyRow
    session: SessionGrant | None = None
    is_by_upload_token: bool = False
    media_grant: Grant | None = None

    @property
    def org_id(self) -> str:
        return str(self.key.org_id)

    @property
    def actor(self) -> Actor:
        key_id = None if self.key.id == NO_KEY else self.key.id
        return Actor(self.key.name, key_id, self.request.remote)

    @property
    def sees_holds(self) -> bool:
        # Whoever has the camera, or was given only a copy, may be the one whom a hold is about.
        return not self.is_by_upload_token and (self.may("search") or self.may("audit"))

    @property
    def root_url(self) -> str:
        return self.services.settings.public_url or f"{self.request.scheme}://{self.request.host}"

    @property
    def api_url(self) -> str:
        return self.root_url + API_PREFIX

    def id(self, thing: str) -> str:
        """Return an id from the path. One that is not a UUID names nothing."""
        text = self.request.match_info[f"{thing}_id"]
        if not _UUID.fullmatch(text):
            raise Refusal(f"{thing}_not_found")
        return text.lower()

    def number(self, name: str, refusal: Refusal) -> int:
        text = self.request.match_info[name]
        if not _NUMBER.fullmatch(text):
            raise refusal
        return int(text)

    def byte_count(self, header: str) -> int | None:
        text = self.request.headers.get(header)
        if text is not None and not _NUMBER.fullmatch(text):
            raise Refusal("bad_request", f"{header} must be a number of bytes.")
        return None if text is None else int(text)

    def query(self, model: type[ModelT], lists: Collection[str] = ()) -> ModelT:
        """Return the query as a model. `lists` names the parameters that may repeat."""
        query = self.request.query
        given = {n: query.getall(n) if n in lists else text for n, text in query.items() if text}
        return valid(model, given)

    async def body(
        self, model: type[ModelT], context: object = None, limit_bytes: int = MAX_JSON_BYTES
    ) -> ModelT:
        return valid(model, await read_json(self.request, limit_bytes), context)

    def is_still_allowed(self, reader: Reader) -> bool:
        """Return whether the key still holds, for a request that may last for hours."""
        if has_expired(self.key, self.database.clock()):
            return False
        if self.session is None:
            return active_key(reader, self.key.id) is not None
        has_time = self.database.clock() < self.session.expires_at_ms
        return has_time and key_of_session(reader, self.session) is not None

    def may(self, permission: Permission) -> bool:
        return permission in permissions_of(self.key)

    def check_may(self, permission: Permission) -> None:
        if not self.may(permission):
            raise Refusal("forbidden", f"{described(self.key)} may not do this.")

    async def check_sees_file(self, file_id: str, is_for_media: bool = False) -> None:
        """Refuse a file that a body or a query names. One in the path has been checked."""
        if device_of(self.key):
            await self.database.read(devices.check_file, self.key, file_id)
        elif sight.is_narrow(self.key):
            await self.database.read(sight.check_file, self.key, file_id, is_for_media)

    async def seen(
        self, page: PageRequest, narrow: Callable[..., sight.Conditions], *column: object
    ) -> PageRequest:
        """Return the request for a page of only what the key sees, by a function of `sight`."""
        if not (sight.is_narrow(self.key) or device_of(self.key)):
            return page
        return page._replace(only=await self.database.read(narrow, self.key, *column))

    def expiry_ms(self, lifetime_ms: int) -> int:
        """Return when a token or a session that is made now ends, which is with its key at last."""
        now_ms = self.database.clock()
        return now_ms + within_life(self.key, now_ms, lifetime_ms)

    def count_toward_rate(self) -> None:
        self.services.rates.count(self.key, self.database.clock())

    def chunks(self, is_repeat: IsRepeat | None = None) -> AsyncIterator[bytes]:
        """Yield a body of media, within the sender's limits."""
        return self._metered(chunks_of(self.request), is_repeat)

    def long_body(self, is_repeat: IsRepeat | None = None) -> AsyncIterator[bytes]:
        """Yield a body that may never end, until its key is revoked."""
        # A silence gives an empty chunk.
        return self._metered(self._while_allowed(), is_repeat)

    async def _metered(
        self, chunks: AsyncIterator[bytes], is_repeat: IsRepeat | None
    ) -> AsyncIterator[bytes]:
        """Refuse what would not fit: before any of it is read, if its length is known."""
        meter, chunk = self.services.storage_meter, b""
        try:
            if self.request.content_length:
                await meter.check(self.key, self.request.content_length)
            async for chunk in chunks:
                if chunk:
                    await meter.take(self.key, len(chunk))
                yield chunk
        except Refusal as refusal:
            is_full = refusal.code in ("storage_limit_reached", "storage_full")
            if not (is_full and is_repeat and await self.database.read_inline(is_repeat)):
                raise
            yield chunk
            async for chunk in chunks:
                yield chunk

    async def _while_allowed(self) -> AsyncIterator[bytes]:
        checked_s = time.monotonic()
        async for chunk in chunks_of(self.request, TICK_S):
            if time.monotonic() - checked_s >= KEY_CHECK_S:
                checked_s = time.monotonic()
                with suppress(StoreUnavailableError):
                    if not await self.database.read_inline(self.is_still_allowed):
                        ended = (
                            "The session has ended."
                            if self.session
                            else "The key was revoked, or has expired."
                        )
                        raise Refusal("unauthorized", ended)
            yield chunk

    def idempotency_key(self) -> str | None:
        key = self.request.headers.get("Idempotency-Key")
        if key is not None and not 1 <= len(key) <= 255:
            found = issue(("Idempotency-Key",), "out_of_range", "It has 1-255 characters.")
            raise Refusal("invalid_request", issues=[found])
        return key

    def media_token(self, file_id: str, scope: str) -> tuple[str, Grant]:
        grant = Grant(file_id, self.key.id, self.expiry_ms(LIFETIME_MS), scope)
        return self.services.tokens.make(grant), grant

    async def record_token(self, action: str, grant: Grant, **details: str) -> None:
        details["expires_at"] = iso_time(grant.expires_at_ms)
        await self.database.write(
            lambda tx: audit.record(tx, self.org_id, self.actor, action, grant.file_id, **details)
        )

    async def record_fetch(self, file: FileRow, form: str, **span: int) -> None:
        """Put a fetch in the audit log. Call this before any footage leaves."""
        if self.request.method == "HEAD":
            return
        how: dict[str, object] = {"via": "key", **span}
        if self.session:  # the dashboard asks for another clip at each seek
            how = {"via": "session"}
        elif self.key.id == NO_KEY:  # an endpoint has another token and span for each window
            how = {"via": "media_token"}
        elif grant := self.media_grant:  # its end tells it from the file's other tokens
            how |= {"via": "media_token", "token_expires_at": iso_time(grant.expires_at_ms)}
        await self.services.fetches.record(file, self.actor, form=form, **how)
