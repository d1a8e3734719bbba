"""One request, as its handler gets it."""

import re
import time
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from api.inputs import valid
from api.request_body import MAX_JSON_BYTES, chunks_of, read_json
from api.routing import API_ONLY, API_PREFIX, FOR_UPLOADERS, INGEST_ONLY, Access, Routes
from api.services import Services
from fragline.errors import Refusal
from fragline.validation import UUID_PATTERN, ModelT, issue
from ingest.intake import TICK_S
from store.audit import Actor
from store.database import Database, Reader, Record
from store.errors import StoreUnavailableError
from store.keys import active_key, key_of_session
from store.tokens import LIFETIME_MS, Grant, Session

__all__ = [
    "API_ONLY",
    "API_PREFIX",
    "FOR_UPLOADERS",
    "INGEST_ONLY",
    "Access",
    "Call",
    "Routes",
    "Visit",
]

KEY_CHECK_S = 2.0


@dataclass(frozen=True)
class Visit:
    request: web.Request
    services: Services

    @property
    def database(self) -> Database:
        return self.services.store.database


@dataclass(frozen=True)
class Call(Visit):
    """A visit whose key is known."""

    key: Record
    session: Session | None = None
    is_by_upload_token: bool = False

    @property
    def org_id(self) -> str:
        return str(self.key.org_id)

    @property
    def actor(self) -> Actor:
        return Actor(self.key.name, self.key.id, self.request.remote)

    @property
    def api_url(self) -> str:
        own = f"{self.request.scheme}://{self.request.host}"
        return (self.services.settings.public_url or own) + API_PREFIX

    def id(self, thing: str) -> str:
        """From the path. What is not a UUID names nothing."""
        text = self.request.match_info[f"{thing}_id"]
        if not re.fullmatch(UUID_PATTERN, text):
            raise Refusal(f"{thing}_not_found")
        return text.lower()

    def number(self, name: str, refusal: Refusal) -> int:
        text = self.request.match_info[name]
        if not re.fullmatch(r"[0-9]{1,18}", text):
            raise refusal
        return int(text)

    def byte_count(self, header: str) -> int | None:
        text = self.request.headers.get(header)
        if text is not None and not re.fullmatch(r"[0-9]{1,18}", text):
            raise Refusal("bad_request", f"{header} must be a number of bytes.")
        return None if text is None else int(text)

    def query(self, model: type[ModelT], lists: Collection[str] = ()) -> ModelT:
        """`lists` names the parameters that may be given more than once."""
        query = self.request.query
        given = {n: query.getall(n) if n in lists else text for n, text in query.items() if text}
        return valid(model, given)

    async def body(
        self, model: type[ModelT], context: object = None, limit_bytes: int = MAX_JSON_BYTES
    ) -> ModelT:
        return valid(model, await read_json(self.request, limit_bytes), context)

    def is_still_allowed(self, reader: Reader) -> bool:
        """For a request that may last for hours."""
        if self.session is None:
            return active_key(reader, self.key.id) is not None
        has_time = self.database.clock() < self.session.expires_at_ms
        return has_time and key_of_session(reader, self.session) is not None

    def chunks(self) -> AsyncIterator[bytes]:
        return chunks_of(self.request)

    async def long_body(self) -> AsyncIterator[bytes]:
        """It may never end, so a revoked key ends it. Each short silence gives an empty chunk."""
        checked_s = time.monotonic()
        async for chunk in chunks_of(self.request, TICK_S):
            if time.monotonic() - checked_s >= KEY_CHECK_S:
                checked_s = time.monotonic()
                with suppress(StoreUnavailableError):
                    if not await self.database.glance(self.is_still_allowed):
                        ended = "The session has ended." if self.session else "The key was revoked."
                        raise Refusal("unauthorized", ended)
            yield chunk

    def idempotency_key(self) -> str | None:
        key = self.request.headers.get("Idempotency-Key")
        if key is not None and not 1 <= len(key) <= 255:
            found = issue(("Idempotency-Key",), "out_of_range", "It has 1-255 characters.")
            raise Refusal("invalid_request", issues=[found])
        return key

    def media_token(self, file_id: str) -> tuple[str, Grant]:
        grant = Grant(file_id, self.key.id, self.database.clock() + LIFETIME_MS)
        return self.services.tokens.make(grant), grant
