"""What tus, whole files and live pushes share: one request's bytes become fragments and parts."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.movie import Movie
from fragline.mp4.splitter import Splitter
from fragline.mp4.verify import Fragment, Init, verify_fragment
from ingest.byte_stream.pending import CommitPlan, Pending
from ingest.fragments.body import Body, Spool, Spooled
from store.database.schema import FileRow
from store.errors import BlobMissingError, StoreUnavailableError
from store.files.byte_streams import check_file_size, is_open, splitter_of
from store.files.fragments import StoredBody
from store.indexing.indexer import Indexer, is_readable
from store.store import MEDIA_LANE, Store, lane_of
from store.telemetry.sampling import in_body

T = TypeVar("T", Init, Fragment)

TICK_S = 0.25  # a body that is silent this long gives an empty chunk
GROUP_BYTES = 4 << 20  # fragments that arrive together share a blob, up to about this size
_GROUP_S = 0.25
_UNSAVED_S = 5.0  # so that a slow sender holds no memory for long
_UNINDEXED_S = 1.0  # samples are found only in what is stored, so windows wait for this
_PARSE_IN_THREAD_BYTES = 16 << 10


def is_parse_error(refusal: Refusal) -> bool:
    """Return whether it is about the media, and not about the state of the file."""
    return refusal.status in (413, 422) or refusal.code == "init_required"


def verify_piece(movie: Movie, boxes: Sequence[Box]) -> Fragment:
    # Some cameras write an `mdat` with no samples after the `moov`. It joins the first piece.
    moof_offset = next(box.offset for box in boxes if box.type == "moof")
    return verify_fragment([b for b in boxes if b.type != "mdat" or b.offset > moof_offset], movie)


class Intake(ABC):
    def __init__(self, store: Store, spool: Spool) -> None:
        self._store = store
        self._spool = spool
        self._pending = Pending(store.media, spool)
        self._splitter = Splitter()
        self._movie: Movie | None = None
        self._is_kept_whole = False
        self._is_indexed = True  # if it is kept whole, until its format is known to be another
        self._parse_error: str | None = None
        self._pieces: list[range] = []  # whole, and not stored yet
        self._grouped_s = 0.0
        self._saved_s = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pending.forget(self._pending.end)

    @abstractmethod
    async def _store_init(self, piece: range) -> None: ...

    @abstractmethod
    async def _store_pieces(self, pieces: list[range]) -> None: ...

    @abstractmethod
    async def _store_part(self) -> None:
        """Store all unsaved bytes as a part."""

    @abstractmethod
    async def _meet_parse_error(self, parse_error: Refusal, is_in_init: bool) -> None:
        """Stop or restart the splitting, or raise. All whole pieces before it have been stored."""

    async def _go_on_with(self, file: FileRow) -> None:
        self._pending.file_id, self._pending.saved_until = file.id, file.received_bytes
        self._splitter = splitter_of(file)
        self._is_kept_whole, self._parse_error = file.is_kept_whole, file.parse_error
        self._movie = await self._store.media.movie(file) if file.init_key else None

    async def _take(self, chunk: bytes) -> None:
        if not self._pending.unsaved:
            self._saved_s = time.monotonic()
        self._pending.add(chunk)
        await self._split()
        now_s, allowance = time.monotonic(), self._spool.allowance_bytes
        is_full = len(self._pending.unsaved) >= min(GROUP_BYTES, allowance)
        if is_full or now_s - self._grouped_s >= _GROUP_S:
            await self._store_whole_pieces()
        longest_s = _UNINDEXED_S if self._is_kept_whole and self._is_indexed else _UNSAVED_S
        if len(self._pending.unsaved) >= allowance or now_s - self._saved_s >= longest_s:
            await self._store_all()

    async def _split(self) -> None:
        while not (self._is_kept_whole or self._parse_error):
            splitter = self._splitter
            if splitter.needed_until > self._pending.end:
                return
            data = await self._pending.read(range(splitter.offset, splitter.needed_until))
            take, is_in_init = partial(splitter.take, data, self._movie), not splitter.has_init
            try:
                is_long = len(data) > _PARSE_IN_THREAD_BYTES
                piece = await asyncio.to_thread(take) if is_long else take()
                if piece and is_in_init:
                    await self._store_init(piece)
                elif piece:
                    self._pieces.append(piece)
            except Refusal as refusal:
                if not is_parse_error(refusal):
                    raise
                await self._store_whole_pieces()
                await self._meet_parse_error(refusal, is_in_init)

    async def _store_whole_pieces(self) -> None:
        if pieces := self._pieces:
            self._pieces, self._grouped_s = [], time.monotonic()
            await self._store_pieces(pieces)
            self._saved_s = time.monotonic()

    async def _store_all(self) -> None:
        await self._store_whole_pieces()
        if self._pending.unsaved:
            check_file_size(self._pending.end if self._is_kept_whole else 0)
            await self._store_part()

    @property
    def _verdicts(self) -> dict[str, Any]:
        # They are stored with the next part, which holds the bytes that they are about.
        return {"is_kept_whole": self._is_kept_whole, "parse_error": self._parse_error}

    async def _put_checked(
        self, file_id: str, plan: CommitPlan, verify: Callable[[list[Box]], T]
    ) -> tuple[StoredBody, T]:
        with Body(self._spool) as body:
            await body.receive(self._pending.chunks(plan))
            verified = await body.check(None, verify)
            found = await in_body(verified, self._movie, body.read)
            stored = await self._put(file_id, body, lane_of(verified))
            return stored._replace(findings=found), verified

    async def _put_part(self, file_id: str, span: range) -> tuple[StoredBody, Sequence[bytes]]:
        """Make bytes durable, and return them too if they are still in memory."""
        with Spooled(self._spool, check=check_file_size) as body:
            await body.receive(self._pending.chunks([span]))
            await body.finish()
            # The beginning of a fragment is kept only until the rest has come.
            lane = None if self._splitter.has_init and not self._is_kept_whole else MEDIA_LANE
            return await self._put(file_id, body, lane), body.in_memory

    async def _index(self, file: FileRow, recent: Sequence[bytes]) -> FileRow:
        """Find the samples in an open file's new part. After a failure the next part does that."""
        if is_open(file):
            with suppress(Refusal, StoreUnavailableError, BlobMissingError):
                file = await Indexer(self._store, self._spool.folder).read_on(file, recent)
        self._is_indexed = is_readable(file) or not file.is_kept_whole
        return file

    async def _put(self, file_id: str, body: Spooled, lane: str | None = None) -> StoredBody:
        return await self._store.put_body(file_id, body.source, body.hex_digest, lane)


async def until_broken(chunks: AsyncIterator[bytes], breaks: list[Refusal]) -> AsyncIterator[bytes]:
    """End quietly where the body does, so that what came before can be stored first."""
    try:
        async for chunk in chunks:
            yield chunk
    except Refusal as refusal:
        breaks.append(refusal)
