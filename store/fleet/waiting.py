"""Lets many devices wait for requests at the cost of one query a second, whatever their number."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from store.database import Database
from store.errors import StoreUnavailableError
from store.fleet.requests import REQUESTS_SIGNAL, recent_versions

_LOOK_EVERY_S = 1.0


class RequestWatch:
    def __init__(self, database: Database, is_stopping: Callable[[], bool]) -> None:
        self._database, self._is_stopping = database, is_stopping
        self._waiting: dict[asyncio.Future[bool], tuple[str, int]] = {}  # for a card, at a version
        self._looking: asyncio.Task[None] | None = None

    async def until_changed(self, card_id: str, version: int, at_most_s: float) -> bool:
        """Return whether a card's requests have changed in that time."""
        changed = asyncio.get_running_loop().create_future()
        self._waiting[changed] = (card_id, version)
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())
        try:
            return bool(await asyncio.wait_for(changed, at_most_s))
        except TimeoutError:
            return False
        finally:
            del self._waiting[changed]

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
            await asyncio.wait([self._looking])

    async def _look(self) -> None:
        database = self._database
        with database.signals.watch(REQUESTS_SIGNAL) as watch:
            while self._waiting:
                versions, is_stopping = dict[str, int](), self._is_stopping()
                with suppress(StoreUnavailableError):
                    versions = await database.read_inline(recent_versions, database.clock())
                for changed, (card_id, version) in (
                    self._waiting.items() if versions or is_stopping else ()
                ):
                    has_changed = versions.get(card_id, version) > version
                    if (has_changed or is_stopping) and not changed.done():
                        changed.set_result(has_changed)
                await watch.wait(_LOOK_EVERY_S)
