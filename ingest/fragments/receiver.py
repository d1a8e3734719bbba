"""Turns request bodies into verified, durable fragments.

The order never varies: verify, write the blob, commit its row and event, answer.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from weakref import WeakValueDictionary

from cachetools import LRUCache

from fragline.errors import Refusal
from fragline.mp4.boxes import BoxScanner
from fragline.mp4.movie import Movie
from fragline.mp4.verify import Fragment, verify_fragment, verify_init
from ingest.fragments.body import Body, Spool
from ingest.fragments.open_files import MOST_OPEN_FILES, OpenFile, Sender
from store.database import Reader, Transaction
from store.database.schema import FileRow, FragmentRow
from store.database.write_batcher import Pace, WriteBatcher
from store.errors import BlobMissingError
from store.files import arrivals, byte_streams, fragments
from store.files.arrivals import Arrival
from store.files.fragments import FileWarning, KeptTimeline, Receipt, StoredBody
from store.files.model import check_usable, get_file, lock_file
from store.media.integrity import item_of
from store.media.reader import READ_BYTES
from store.store import MEDIA_LANE, Store
from store.telemetry.findings import Findings
from store.telemetry.sampling import in_body

# With many cameras, a remote database gets four commits a second, and each role follows suit. The
# cluster then needs a fifth less CPU than with ten.
_REMOTE_PACE = Pace(pause_s=0.25, flood_s=1)
_FRAGMENTS_AT_ONCE = 64


class Receiver:
    def __init__(self, store: Store, spool: Spool) -> None:
        self._store = store
        self._database = store.database
        self._spool = spool
        pace = _REMOTE_PACE if store.database.is_remote else Pace()
        self._batcher = WriteBatcher[Arrival, Receipt | None](
            store.database, arrivals.store_together, itemgetter(0), pace, _FRAGMENTS_AT_ONCE
        )
        self.open_files = LRUCache[str, OpenFile](MOST_OPEN_FILES)
        self._appending = WeakValueDictionary[str, asyncio.Lock]()
        self._arrived: dict[tuple[str, int], asyncio.Event] = {}  # whole, and not yet committed

    async def put_init(
        self, org_id: str, file_id: str, sha256: str, chunks: AsyncIterator[bytes]
    ) -> Receipt:
        file = check_usable(await self._database.read(get_file, org_id, file_id))
        fragments.check_takes_fragments(file)
        with Body(self._spool) as body:
            await body.receive(chunks)
            init = await body.check(sha256, verify_init)
            if fragments.is_repeat(file.init_sha256, sha256, "the init"):
                return fragments.receipt_of(file)

            def commit(tx: Transaction) -> Receipt:
                fragments.check_takes_fragments(lock_file(tx, file_id))
                return fragments.store_init(tx, file_id, blob, init)

            blob = await self._put(file_id, body, None, await in_body(init, None, body.read), None)
            self._store.media.remember(blob.extent.blob_key, init.movie, init.moov.size)
            return await self._commit(blob, self._database.write(commit))

    async def put_fragment(
        self,
        org_id: str,
        file_id: str,
        number: int,
        sha256: str,
        declared_offset: int | None,
        chunks: AsyncIterator[bytes],
        sender: Sender | None = None,
    ) -> Receipt:
        known, file, stored_sha256 = self.open_files.pop(file_id, None), None, None
        if known and (known.org_id, known.next_number) == (org_id, number):
            movie = known.movie
        else:
            file, stored_sha256 = await self._check_place(org_id, file_id, number)
            movie = await self._store.media.movie(file)
        timeline = known.timeline if known else KeptTimeline()
        with Body(self._spool) as body, ExitStack() as stack:
            await body.receive(chunks)
            stack.enter_context(self._on_its_way(file_id, number))
            fragment = await body.check(sha256, lambda boxes: verify_fragment(boxes, movie))
            is_known = fragments.is_repeat(stored_sha256, sha256, f"fragment {number}")
            if file and is_known and number < file.fragment_count:
                return fragments.receipt_of(
                    await self.append_held(org_id, file_id) if file.held_count else file
                )
            found = await in_body(fragment, movie, body.read)
            blob = await self._put(file_id, body, declared_offset, found, MEDIA_LANE)
            # Held for overtaking that one, it would be verified again: 35% more upload time.
            if before := self._arrived.get((file_id, number - 1)):
                await before.wait()
            arrival = Arrival(file_id, number, blob, fragment, timeline, sender and sender.key.id)
            receipt = await self._commit(blob, self._write(arrival))
        if receipt.held_count:
            return fragments.receipt_of(await self.append_held(org_id, file_id))
        self.open_files[file_id] = OpenFile(org_id, movie, receipt.next_fragment, timeline, sender)
        return receipt

    async def seal(
        self, org_id: str, file_id: str, fragment_count: int, warnings: Sequence[FileWarning]
    ) -> FileRow:
        await self.append_held(org_id, file_id)
        self.open_files.pop(file_id, None)
        return await self._database.write(byte_streams.seal, file_id, fragment_count, *warnings)

    async def append_held(self, org_id: str, file_id: str) -> FileRow:
        """Append the held fragments whose turn has come, and return the file.

        The request that closed the gap does this. After a crash, the next one about the file does.
        """
        # Requests that are in flight together would each read and verify the same fragments.
        async with self._appending.setdefault(file_id, asyncio.Lock()):
            while True:
                file, held = await self._database.read_inline(_look_up, org_id, file_id, None)
                if held is None or file.status != "receiving":
                    return file
                try:
                    movie = await self._store.media.movie(file)
                    fragment = await self._verify_again(held, movie)
                    found = await in_body(fragment, movie, partial(self._read_held, held))
                    await self._database.write(fragments.append_held, held, fragment, found)
                except (Refusal, BlobMissingError) as fault:
                    if await self._database.write(fragments.drop_held, held, str(fault)):
                        await self._store.discard([item_of(held).extent])

    async def _check_place(
        self, org_id: str, file_id: str, number: int
    ) -> tuple[FileRow, str | None]:
        """Refuse a fragment that has no place. Return the file, and the hash of what is there."""
        file, stored = await self._database.read_inline(_look_up, org_id, file_id, number)
        fragments.check_takes_fragments(check_usable(file))
        if file.held_count and number > file.fragment_count + fragments.MAX_FRAGMENTS_AHEAD:
            file = await self.append_held(org_id, file_id)
        fragments.check_place(file, number)
        return file, stored.sha256 if stored else None

    @contextmanager
    def _on_its_way(self, file_id: str, number: int) -> Iterator[None]:
        is_settled = self._arrived[file_id, number] = asyncio.Event()
        try:
            yield
        finally:
            self._arrived.pop((file_id, number), None)
            is_settled.set()

    async def _put(
        self,
        file_id: str,
        body: Body,
        declared_offset: int | None,
        found: Findings,
        lane: str | None,
    ) -> StoredBody:
        blob = await self._store.put_body(file_id, body.source, body.hex_digest, lane)
        return blob._replace(declared_offset=declared_offset, findings=found)

    async def _write(self, arrival: Arrival) -> Receipt:
        receipt = await self._batcher.write(arrival) if arrival.is_plain else None
        return receipt or await self._database.write(arrivals.store_alone, arrival)

    async def _commit(self, blob: StoredBody, writing: Awaitable[Receipt]) -> Receipt:
        receipt = await self._store.committed([blob.extent], writing)
        if not receipt.used_blob:
            await self._store.discard([blob.extent])
        return receipt

    async def _read_held(self, held: FragmentRow, offset: int, size: int) -> bytes:
        span = range(held.byte_size)[max(0, offset) : max(0, offset + size)]
        return await self._store.media.verified.read(item_of(held), span.start, len(span))

    async def _verify_again(self, held: FragmentRow, movie: Movie) -> Fragment:
        scanner = BoxScanner()
        for offset in range(0, held.byte_size, READ_BYTES):
            size = min(READ_BYTES, held.byte_size - offset)
            chunk = await self._store.media.verified.read(item_of(held), offset, size)
            await asyncio.to_thread(scanner.feed, chunk)
        return await asyncio.to_thread(lambda: verify_fragment(scanner.finish(), movie))


def _look_up(
    reader: Reader, org_id: str, file_id: str, number: int | None
) -> tuple[FileRow, FragmentRow | None]:
    """Return the file, and what is stored as that fragment, or as the next one."""
    file = get_file(reader, org_id, file_id)
    wanted = file.fragment_count if number is None else number
    return file, fragments.stored_fragment(reader, file, wanted)
