"""What request handlers work with."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

from aiohttp import web

from api.http.connections import Connections
from api.http.fetches import Fetches
from api.http.rate_limits import Rates, StorageMeter
from api.server.settings import Role, Settings
from fragline.errors import Refusal
from ingest.fragments.body import Spool
from ingest.fragments.receiver import Receiver
from stepruntime.proxy.maker import ProxyMaker
from store.access.tokens import CallbackTokens, MediaTokens, SessionTokens, UploadTokens
from store.access.vault import Vault
from store.custody.content_hash import ContentHasher
from store.store import Store


class Traffic:
    """Counts the requests in hand. aiohttp's own shutdown stops reading their bodies."""

    def __init__(self) -> None:
        self.is_draining = False
        self._count = 0
        self._idle = asyncio.Event()
        self._idle.set()

    @contextmanager
    def request(self) -> Iterator[None]:
        self._count += 1
        self._idle.clear()
        try:
            yield
        finally:
            self._count -= 1
            if not self._count:
                self._idle.set()

    async def drain(self, at_most_s: float) -> None:
        self.is_draining = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), at_most_s)


@dataclass(frozen=True)
class Services:
    store: Store
    spool: Spool
    receiver: Receiver
    secret_key: bytes = field(repr=False)
    settings: Settings
    roles: frozenset[Role]
    traffic: Traffic = field(default_factory=Traffic)
    connections: Connections = field(default_factory=Connections)
    own_urls: list[str] = field(default_factory=list)  # where this process listens, once it does

    @cached_property
    def tokens(self) -> MediaTokens:
        return MediaTokens(self.secret_key)

    @cached_property
    def upload_tokens(self) -> UploadTokens:
        return UploadTokens(self.secret_key)

    @cached_property
    def session_tokens(self) -> SessionTokens:
        return SessionTokens(self.secret_key)

    @cached_property
    def callback_tokens(self) -> CallbackTokens:
        return CallbackTokens(self.secret_key)

    @cached_property
    def vault(self) -> Vault:
        return Vault(self.secret_key)

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.settings.limits)

    @cached_property
    def storage_meter(self) -> StorageMeter:
        return StorageMeter(self.store.database, self.settings.limits)

    @cached_property
    def fetches(self) -> Fetches:
        return Fetches(self.store.database)

    @cached_property
    def content_hasher(self) -> ContentHasher:
        return ContentHasher(self.store)

    @cached_property
    def proxy_maker(self) -> ProxyMaker:
        return ProxyMaker(self.store)

    def check_role(self, serving: Sequence[Role]) -> None:
        if self.roles.isdisjoint(serving):
            message = f"This process lacks the role '{serving[0]}', which serves this route."
            raise Refusal("route_not_found", message)


SERVICES = web.AppKey("services", Services)
