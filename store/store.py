"""The three seams together, as every role receives them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Self, TypeVar

from fragline.errors import FraglineError
from fragline.mp4.verify import Fragment, Init
from store.blobs import Blobs, BlobSource, Extent, new_key
from store.blobs.base import size_of
from store.database import Database, Transaction
from store.database.base import InlineConsumer
from store.database.write_batcher import WriteBatcher
from store.errors import StoreUnavailableError
from store.events import EventLog
from store.events.base import EventHandler
from store.files.fragments import StoredBody
from store.media.reader import Media

T = TypeVar("T")

MEDIA_LANE = "media"  # of fragments and parts. Each step's frames have their own.


def lane_of(body: Init | Fragment) -> str | None:
    """Return the lane for a body. An init has a blob of its own, whose key stands for it."""
    return MEDIA_LANE if isinstance(body, Fragment) else None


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
        self, file_id: str, source: BlobSource, sha256: str, lane: str | None = None
    ) -> StoredBody:
        """Make bytes durable. They count once `commit` gives them a row.

        With a lane they join the file's others of that lane, and should last as long as those.
        """
        now_ms = self.database.clock()
        if lane:
            return StoredBody(
                await self.blobs.append(file_id, lane, source, now_ms), sha256, now_ms
            )
        await self.blobs.put(key := new_key(file_id), source)
        return StoredBody(Extent(key, 0, size_of(source)), sha256, now_ms)

    async def commit(self, extents: list[Extent], function: Callable[[Transaction], T]) -> T:
        """Run the transaction that names new bytes, and discard them if it is refused."""
        return await self.committed(extents, self.database.write(function))

    async def committed(self, extents: list[Extent], writing: Awaitable[T]) -> T:
        """Wait for a write as `commit` does.

        After a failure of the store it may have committed, so its bytes are left to the sweep.
        """
        try:
            return await writing
        except FraglineError as error:
            if not isinstance(error, StoreUnavailableError):
                await self.discard(extents)
            raise

    async def discard(self, extents: list[Extent]) -> None:
        """Remove bytes that no row names. The sweep finds any that cannot be removed now."""
        if extents:
            with suppress(StoreUnavailableError):
                await self.blobs.discard(extents)

    async def consume(self, consumer: str, advance: InlineConsumer, go_on: EventHandler) -> None:
        """Handle events until cancelled or the store fails."""
        with self.database.consuming_inline(consumer, advance):
            await self.events.consume(consumer, self.handler(advance, go_on))

    def handler(self, advance: InlineConsumer, go_on: EventHandler) -> EventHandler:
        """Return what does a file's work, with many files in a transaction.

        `advance` does a bounded share of each file's work, and `go_on` the rest of one file's.
        """
        files = WriteBatcher(self.database, advance, key=str)

        async def handle(file_id: str) -> None:
            try:
                has_more = await files.write(file_id)
            except StoreUnavailableError:
                raise
            except Exception:
                has_more = True  # `go_on` will meet the same fault, and knows what to do about it
            if has_more:
                await go_on(file_id)

        return handle
