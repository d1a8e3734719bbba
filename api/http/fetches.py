"""Puts who fetched footage in the audit log, without an entry for each request of a player."""

import asyncio
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from store.access import audit
from store.access.audit import Actor
from store.database import Database
from store.database.schema import FileRow

QUIET_MS = 600_000  # for which the same fetch is not recorded again
_REMEMBERED = 50_000


class Fetches:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recorded_ms = LRUCache[Hashable, int](_REMEMBERED)
        self._recording = WeakValueDictionary[Hashable, asyncio.Lock]()

    async def record(self, file: FileRow, actor: Actor, **details: Any) -> None:
        """Record a fetch, and return once its entry, or that of one just before, is durable."""
        fetch = (file.id, actor, *details.items())
        async with self._recording.setdefault(fetch, asyncio.Lock()):
            now_ms, last_ms = self._database.clock(), self._recorded_ms.get(fetch)
            if last_ms is not None and abs(now_ms - last_ms) < QUIET_MS:
                return
            entry = (file.org_id, actor, "file.fetched", file.id)
            await self._database.write(lambda tx: audit.record(tx, *entry, **details))
            self._recorded_ms[fetch] = now_ms
