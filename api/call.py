"""One authenticated request, and the table that routes are listed in."""

import codecs
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import orjson
from aiohttp import web

from api.request_body import chunks_of
from api.services import Services
from api.settings import Role
from api.tokens import LIFETIME_MS, Grant
from fragline.errors import Issue, Refusal
from fragline.validation import UUID_PATTERN, ModelT, check, issue
from store.database import Database, Record

API_PREFIX = "/api/v1"
MAX_JSON_BYTES = 1 << 20


@dataclass(frozen=True)
class Call:
    request: web.Request
    services: Services
    key: Record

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

    async def json(self) -> Any:
        body = bytearray()
        _check_json_size(self.request.content_length or 0)
        async for chunk in self.chunks():
            body += chunk
            _check_json_size(len(body))
        try:
            return orjson.loads(body.removeprefix(codecs.BOM_UTF8))
        except orjson.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise Refusal(
                "invalid_json", f"The body is not JSON: {error.msg} at {place}."
            ) from None

    async def body(self, model: type[ModelT]) -> ModelT:
        return valid(model, await self.json())

    def chunks(self, tick_s: float | None = None) -> AsyncIterator[bytes]:
        return chunks_of(self.request, tick_s)

    def idempotency_key(self) -> str | None:
        key = self.request.headers.get("Idempotency-Key")
        if key is not None and not 1 <= len(key) <= 255:
            found = issue(("Idempotency-Key",), "out_of_range", "It has 1-255 characters.")
            raise Refusal("invalid_request", issues=[found])
        return key

    def media_token(self, file_id: str) -> tuple[str, Grant]:
        grant = Grant(file_id, self.key.id, self.database.clock() + LIFETIME_MS)
        return self.services.tokens.make(grant), grant


def valid(model: type[ModelT], raw: object) -> ModelT:
    issues: list[Issue] = []
    parsed = check(model, raw, (), issues)
    if parsed is None:
        raise Refusal("invalid_request", issues=issues)
    return parsed


def _check_json_size(byte_count: int) -> None:
    if byte_count > MAX_JSON_BYTES:
        raise Refusal("too_large", f"A JSON body has at most {MAX_JSON_BYTES >> 20} MiB.")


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


class Routes(list[Route]):
    def on(
        self,
        method: str,
        path: str,
        roles: tuple[Role, ...] = API_ONLY,
        access: Access = Access.FULL,
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Route(method, API_PREFIX + path, handler, roles, access))
            return handler

        return add
