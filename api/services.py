"""What request handlers work with."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from api.settings import Role, Settings
from api.tokens import MediaTokens
from ingest.body import Spool
from ingest.receiver import Receiver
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
    tokens: MediaTokens
    settings: Settings
    roles: frozenset[Role]
    traffic: Traffic = field(default_factory=Traffic)


SERVICES = web.AppKey("services", Services)
