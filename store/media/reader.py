"""Reads stored media back: a file's tracks, its segments, and their bytes, verified."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import box_at
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.samples import TrackRun
from store.blobs import Blobs
from store.database import Database, Record
from store.database.schema import INIT_INDEX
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
        self._movies: OrderedDict[str, tuple[Movie, int]] = OrderedDict()  # with their weights
        self._movie_bytes = 0

    async def movie(self, file: Record) -> Movie:
        """Of a file that has its init, which never changes."""
        if cached := self._movies.get(file.init_key):
            self._movies.move_to_end(file.init_key)
            return cached[0]
        self.remember(file.init_key, movie := await self._read_movie(file), file.moov_size)
        return movie

    def remember(self, init_key: str, movie: Movie, moov_bytes: int) -> None:
        if init_key not in self._movies:  # as another request may have put it meanwhile
            self._movies[init_key] = (movie, weight := max(moov_bytes, _LEAST_MOOV_BYTES))
            self._movie_bytes += weight
        while self._movie_bytes > _CACHED_MOOV_BYTES:
            self._movie_bytes -= self._movies.popitem(last=False)[1][1]

    async def _read_movie(self, file: Record) -> Movie:
        place = (file.init_key, file.moov_offset, file.moov_size)
        try:
            moov = await self.verified.read(*place, INIT_INDEX)
        except BlobMissingError:
            if (await self.database.read_inline(load_file, file.id)).status == "deleted":
                raise Refusal("file_deleted") from None
            raise
        return await asyncio.to_thread(read_movie, box_at(moov, file.moov_offset))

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
        """`size` bytes of the pieces laid end to end, after the first `skip`."""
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
    """Samples that lie side by side are read as one."""
    start = end = 0
    for offset, size in zip(offsets, sizes, strict=True):
        if offset != end:
            if end > start:
                yield Extent(blob_key, start, end - start)
            start = offset
        end = offset + size
    if end > start:
        yield Extent(blob_key, start, end - start)
