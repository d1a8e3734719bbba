"""The three seams together, as every role receives them."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Self, TypeVar

from fragline.errors import FraglineError
from store.blobs import Blobs, BlobSource, new_key
from store.database import Database, Transaction
from store.errors import StoreUnavailableError
from store.events import EventLog
from store.files.fragments import StoredBody
from store.media.reader import Media

T = TypeVar("T")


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

    async def put_body(
        self, file_id: str, source: BlobSource, byte_size: int, sha256: str
    ) -> StoredBody:
        """Make bytes durable under a new key. They count once `commit` gives them a row."""
        body = StoredBody(new_key(file_id), byte_size, sha256, self.database.clock())
        await self.blobs.put(body.blob_key, source)
        return body

    async def commit(self, blob_keys: list[str], function: Callable[[Transaction], T]) -> T:
        """Run the transaction that names new blobs, and remove them if it is refused.

        After a failure of the store it may have committed, so its blobs are left to the sweep.
        """
        try:
            return await self.database.write(function)
        except FraglineError as error:
            if not isinstance(error, StoreUnavailableError):
                await self.discard(blob_keys)
            raise

    async def discard(self, blob_keys: list[str]) -> None:
        """Remove blobs that no row names. The sweep finds any that cannot be removed now."""
        if blob_keys:
            with suppress(StoreUnavailableError):
                await self.blobs.delete(blob_keys)
