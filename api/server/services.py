"""What request handlers work with."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from aiohttp import web
from prometheus_client import Metric

from api.http.connections import Connections
from api.http.fetches import Fetches
from api.http.rate_limits import Rates, StorageMeter
from api.server.settings import Role, Settings
from fragline.errors import Refusal
from ingest.fragments.body import Spool
from ingest.fragments.receiver import Receiver
from stepruntime.process.cores import core_count
from stepruntime.proxy.maker import ProxyMaker
from stepruntime.worker.functions import Offer
from store.access.tokens import CallbackTokens, LinkTokens, MediaTokens, SessionTokens, UploadTokens
from store.access.vault import Vault
from store.custody.content_hash import ContentHasher
from store.custody.manifests import Notary
from store.fleet.waiting import RequestWatch
from store.loops import failing_loops
from store.monitoring.metrics import REGISTRY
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


class ProcessView:
    """What operators are told of the server, which its helpers are a part of if it has any."""

    async def metrics(self) -> list[Metric]:
        return list(REGISTRY.collect())

    async def failing_loops(self) -> list[str]:
        return failing_loops()


class Services:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        roles: frozenset[Role],
        secret_key: bytes,
        offer: Offer,
    ) -> None:
        self.offer = offer
        self.store, self.settings, self.roles, self.secret_key = store, settings, roles, secret_key
        self.own_urls: list[str] = []  # where this process listens, once it does
        self.processes = ProcessView()
        self.traffic = Traffic()
        self.connections = Connections()
        self.spool = Spool(settings.data, core_count())
        self.receiver = Receiver(store, self.spool)
        self.tokens = MediaTokens(secret_key)
        self.upload_tokens = UploadTokens(secret_key)
        self.session_tokens = SessionTokens(secret_key)
        self.callback_tokens = CallbackTokens(secret_key)
        self.link_tokens = LinkTokens(secret_key)
        self.vault = Vault(secret_key)
        self.rates = Rates(settings.limits)
        self.storage_meter = StorageMeter(store.database, settings.limits)
        self.fetches = Fetches(store.database)
        self.content_hasher = ContentHasher(store)
        self.notary = Notary(store.database, self.content_hasher, secret_key)
        self.proxy_maker = ProxyMaker(store)
        self.request_watch = RequestWatch(store.database, lambda: self.traffic.is_draining)

    def check_role(self, serving: Sequence[Role]) -> None:
        if self.roles.isdisjoint(serving):
            message = f"This process lacks the role '{serving[0]}', which serves this route."
            raise Refusal("route_not_found", message)


SERVICES = web.AppKey("services", Services)
