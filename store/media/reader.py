"""Reads stored media back: a file's tracks, its segments, and their bytes, verified."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from cachetools import LRUCache

from fragline.errors import Refusal
from fragline.mp4.boxes import box_at
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.samples import TrackRun
from store.blobs import Blobs
from store.database import Database, present
from store.database.schema import INIT_INDEX, FileRow
from store.errors import BlobMissingError
from store.files.model import load_file
from store.media.integrity import VerifiedBlobs
from store.media.samples import Segment, canonical_run
from store.media.segments import read_segments

READ_BYTES = 2 << 20
_CACHED_MOOV_BYTES = 16 << 20
_LEAST_MOOV_BYTES = 8 << 10  # what a small one is taken to weigh once it is parsed


class Extent(NamedTuple):
    """Bytes that are still in a blob."""

    blob_key: str
    offset: int
    size: int


Piece = bytes | Extent


class Media:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self.database = database
        self.verified = VerifiedBlobs(database, blobs)
        self._movies = LRUCache[str, tuple[Movie, int]](_CACHED_MOOV_BYTES, itemgetter(1))

    async def movie(self, file: FileRow) -> Movie:
        """Return the parsed init of a file that has one. It never changes."""
        if cached := self._movies.get(present(file.init_key)):
            return cached[0]
        movie = await self._read_movie(file)
        self.remember(present(file.init_key), present(file.moov_size), movie)
        return movie

    def remember(self, init_key: str, moov_size: int, movie: Movie) -> None:
        self._movies[init_key] = (movie, max(moov_size, _LEAST_MOOV_BYTES))

    async def _read_movie(self, file: FileRow) -> Movie:
        place = (present(file.init_key), present(file.moov_offset), present(file.moov_size))
        try:
            moov = await self.verified.read(*place, INIT_INDEX)
        except BlobMissingError:
            if (await self.database.read_inline(load_file, file.id)).status == "deleted":
                raise Refusal("file_deleted") from None
            raise
        return await asyncio.to_thread(read_movie, box_at(moov, place[1]))

    async def segments(self, file_id: str, track_id: int, numbers: range) -> AsyncIterator[Segment]:
        first = numbers.start
        while first < numbers.stop:
            page = await self.database.read(read_segments, file_id, track_id, first, numbers.stop)
            for segment in page:
                yield segment
            first += len(page)

    async def run_of(self, segment: Segment, movie: Movie) -> TrackRun:
        place = (segment.blob_key, segment.box_offset, segment.box_size)
        box = await self.verified.read(*place, segment.fragment_number)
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
                    yield await self.verified.read(piece.blob_key, piece.offset + at, count)
            skip, size = skip - start, size - (end - start)
            if size == 0:
                return


def extents_of(blob_key: str, offsets: Iterable[int], sizes: Iterable[int]) -> Iterator[Extent]:
    """Yield where samples lie in a blob. Those that lie side by side are read as one."""
    start = end = 0
    for offset, size in zip(offsets, sizes, strict=True):
        if offset != end:
            if end > start:
                yield Extent(blob_key, start, end - start)
            start = offset
        end = offset + size
    if end > start:
        yield Extent(blob_key, start, end - start)
