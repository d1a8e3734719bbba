"""A live push's hold on its stream: taking it over, keeping it, and giving it up."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from fragline.errors import Refusal
from ingest.byte_stream.intake import TICK_S
from store import streams
from store.blobs import Extent
from store.database import Database, present
from store.errors import StoreUnavailableError
from store.signals import Watch
from store.streams import LockedStream, Push, StreamState

T = TypeVar("T")

PATIENCE_S = 10.0  # with a failing store: most cameras cannot send again what they have sent
_LOOK_S = 2.0
_HANDOVER_MS = 4000  # for which the holder may show no sign of life
_LAST_BYTES = 64 << 20  # more than buffers hold of what was sent before the next connection came


async def with_retries(attempt: Callable[[], Awaitable[T]]) -> T:
    give_up_s = time.monotonic() + PATIENCE_S
    while True:
        try:
            return await attempt()
        except StoreUnavailableError:
            if time.monotonic() > give_up_s:
                raise
        await asyncio.sleep(TICK_S)


class Connection:
    def __init__(self, database: Database, push: Push, watch: Watch, state: StreamState) -> None:
        self.push = push
        self.state = state
        self._database = database
        self._watch = watch
        self._looked_s = time.monotonic()

    @classmethod
    async def open(
        cls, database: Database, push: Push, watch: Watch, reconnect_ms: int
    ) -> "Connection":
        """Take a stream over, once its last connection has stored the bytes that it still holds."""
        asked_ms = database.clock()
        while True:
            since_ms = database.clock() - _HANDOVER_MS
            claim = (push, since_ms if since_ms >= asked_ms else 0, reconnect_ms)
            if state := await database.write(streams.claim, *claim):
                return cls(database, push, watch, state)
            await watch.wait(TICK_S)

    async def commit(self, work: Callable[[LockedStream], object]) -> list[Extent]:
        """Commit a change to the stream, and return the bytes that are now unused."""
        count = self.state.stream.commit_count
        self.state, unused = await with_retries(
            lambda: self._database.write(streams.commit, self.push, count, work)
        )
        return unused

    async def while_held(
        self, chunks: AsyncIterator[bytes], is_stopping: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """Yield the body. When asked to go, take all that comes without a wait, and then raise."""
        async for chunk in chunks:
            yield chunk
            if is_stopping() or await self._is_wanted():
                break
        else:
            return
        waited_s, byte_count = 0.0, 0
        while waited_s < TICK_S and byte_count < _LAST_BYTES:
            started_s = time.monotonic()
            if (last := await anext(chunks, None)) is None:
                return
            waited_s, byte_count = waited_s + time.monotonic() - started_s, byte_count + len(last)
            yield last
        if is_stopping():
            raise Refusal("unavailable", "The server was being stopped. Connect again.")
        raise Refusal("stream_taken_over")

    async def _is_wanted(self) -> bool:
        stream = self.state.stream
        if self._database.clock() - present(stream.seen_at_ms) >= streams.HEARTBEAT_MS:
            await self.commit(lambda _: None)
            stream = self.state.stream
        elif self._watch.event.is_set() or time.monotonic() - self._looked_s >= _LOOK_S:
            self._watch.event.clear()
            self._looked_s = time.monotonic()
            with suppress(StoreUnavailableError):
                stream, _ = await self._database.read_inline(
                    streams.state_of, stream.org_id, stream.name
                )
        return bool(stream.is_wanted or stream.connection != self.push.connection)
