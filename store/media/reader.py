"""Reads stored media back: a file's tracks, its segments, and their bytes, verified."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from operator import itemgetter

from cachetools import LRUCache

from fragline.errors import Refusal
from fragline.mp4.boxes import box_at
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.samples import TrackRun
from store.blobs import Blobs
from store.database import Database, present
from store.database.schema import INIT_INDEX, FileRow
from store.errors import BlobMissingError
from store.files.model import check_not_deleted, load_file
from store.media.integrity import VerifiedBlobs, item_of
from store.media.samples import Segment, Slice, canonical_run
from store.media.segments import read_fragments, read_segments

READ_BYTES = 2 << 20
_CACHED_MOOV_BYTES = 16 << 20
_LEAST_MOOV_BYTES = 8 << 10  # what a small one is taken to weigh once it is parsed


Piece = bytes | Slice


class Media:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self.database = database
        self.verified = VerifiedBlobs(blobs)
        self._movies = LRUCache[str, tuple[Movie, int]](_CACHED_MOOV_BYTES, itemgetter(1))

    async def movie(self, file: FileRow) -> Movie:
        """Return the parsed init of a file that has one. It never changes."""
        if cached := self._movies.get(present(check_not_deleted(file).init_key)):
            return cached[0]
        offset, size = present(file.moov_offset), present(file.moov_size)
        moov = box_at(await self.read_init(file, offset, size), offset)
        movie = await asyncio.to_thread(read_movie, moov)
        self.remember(present(file.init_key), movie, size)
        return movie

    def remember(self, init_key: str, movie: Movie, moov_bytes: int) -> None:
        """Keep a parsed init, so that it need not be fetched."""
        self._movies[init_key] = (movie, max(moov_bytes, _LEAST_MOOV_BYTES))

    async def read_init(self, file: FileRow, offset: int, size: int) -> bytes:
        try:
            (init,) = await self.database.read_inline(read_fragments, file.id, INIT_INDEX, 0)
            if init.blob_key != file.init_key:
                raise BlobMissingError("The file was changed while it was being read.")
            return await self.verified.read(item_of(init), offset, size)
        except BlobMissingError:
            if (await self.database.read_inline(load_file, file.id)).status == "deleted":
                raise Refusal("file_deleted") from None
            raise

    async def segments(self, file_id: str, track_id: int, numbers: range) -> AsyncIterator[Segment]:
        first = numbers.start
        while first < numbers.stop:
            page = await self.database.read(read_segments, file_id, track_id, first, numbers.stop)
            for segment in page:
                yield segment
            first += len(page)

    async def run_of(self, segment: Segment, movie: Movie) -> TrackRun:
        box = b"".join([await self.verified.read(*each) for each in segment.box])
        return await asyncio.to_thread(canonical_run, box, segment, movie)

    async def read(
        self, pieces: AsyncIterator[Piece], skip: int, size: int
    ) -> AsyncIterator[bytes]:
        """Yield `size` bytes of the pieces laid end to end, after the first `skip`."""
        async for piece in pieces:
            length = len(piece) if isinstance(piece, bytes) else piece.size
            start, end = min(skip, length), min(skip + size, length)
            for at in range(start, end, READ_BYTES):
                count = min(READ_BYTES, end - at)
                if isinstance(piece, bytes):
                    yield piece[at : at + count]
                else:
                    yield await self.verified.read(piece.item, piece.offset + at, count)
            skip, size = skip - start, size - (end - start)
            if size == 0:
                return


def slices_of(segment: Segment, run: TrackRun) -> Iterator[Slice]:
    """Yield the bytes of a run of that segment's samples."""
    return (each for span in spans_of(run) for each in segment.slices(span.start, len(span)))


def spans_of(run: TrackRun) -> Iterator[range]:
    """Yield where a run's samples lie. Those that lie side by side share a span."""
    start = end = 0
    for offset, size in zip(run.offsets, run.sizes, strict=True):
        if offset != end:
            if end > start:
                yield range(start, end)
            start = offset
        end = offset + size
    if end > start:
        yield range(start, end)
