"""The three seams together, as every role receives them."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

from store.blobs import Blobs
from store.database import Database
from store.events import EventLog
from store.media.reader import Media


class Store:
    def __init__(self, database: Database, events: EventLog, blobs: Blobs) -> None:
        self.database = database
        self.events = events
        self.blobs = blobs
        self.media = Media(database, blobs)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            for seam in (self.database, self.blobs, self.events):
                stack.push_async_callback(seam.close)
                await seam.open()
            yield self
