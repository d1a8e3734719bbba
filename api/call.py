"""One authenticated request, and the table that routes are listed in."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from aiohttp import web

from api.request_body import MAX_JSON_BYTES, chunks_of, read_json
from api.services import Services
from api.settings import Role
from fragline.errors import Issue, Refusal
from fragline.validation import UUID_PATTERN, ModelT, check, issue
from ingest.intake import TICK_S
from store.database import Database, Reader, Record
from store.errors import StoreUnavailableError
from store.keys import active_key, key_of_session
from store.tokens import LIFETIME_MS, Grant, Session

API_PREFIX = "/api/v1"
KEY_CHECK_S = 2.0
_MOST_ISSUES = 1000


@dataclass(frozen=True)
class Call:
    request: web.Request
    services: Services
    key: Record
    session: Session | None = None
    is_by_upload_token: bool = False

    @property
    def org_id(self) -> str:
        return str(self.key.org_id)

    @property
    def database(self) -> Database:
        return self.services.store.database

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


def valid(model: type[ModelT], raw: object, context: object = None) -> ModelT:
    issues: list[Issue] = []
    parsed = check(model, raw, (), issues, context)
    if parsed is None:
        first = f"{issues[0]['path'][:200] or 'The body'}: {issues[0]['message']}"
        message = f"The request is not valid; see 'issues'. {first}"
        raise Refusal("invalid_request", message, issues[:_MOST_ISSUES])
    return parsed


Handler = Callable[[Call], Awaitable[web.StreamResponse]]

API_ONLY = (Role.API,)
INGEST_ONLY = (Role.INGEST,)
FOR_UPLOADERS = (Role.API, Role.INGEST)  # so that a device needs just one address


class Access(Enum):
    """What opens a route, besides a key of the scope `full`."""

    FULL = auto()
    MEDIA_TOKEN = auto()
    DEVICE = auto()  # an `ingest` key, on its own files and their runs
    CAMERA = auto()  # the same, and a key may be the password of Basic authentication


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler
    roles: tuple[Role, ...]
    access: Access
    takes_upload_token: bool


class Routes(list[Route]):
    def on(
        self,
        method: str,
        path: str,
        roles: tuple[Role, ...] = API_ONLY,
        access: Access = Access.FULL,
        *,
        takes_upload_token: bool = False,
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(
                Route(method, API_PREFIX + path, handler, roles, access, takes_upload_token)
            )
            return handler

        return add
