"""One request of an upload that resumes at a byte offset: tus, or a whole file's chunk.

Every byte is kept, whatever it is. What cannot be used is judged when it is complete.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from fragline.errors import Refusal
from fragline.mp4.boxes import invalid, read_header
from fragline.mp4.cameras import MAX_INDEX_BYTES
from fragline.mp4.layout import HEADER_BYTES
from fragline.mp4.verify import verify_init
from ingest.byte_stream.intake import Intake, is_parse_error, until_broken, verify_piece
from ingest.fragments.body import Spool, Spooled
from store.access import devices
from store.blobs import Extent
from store.database import Transaction
from store.database.schema import FileRow, KeyRow
from store.errors import BlobMissingError, StoreUnavailableError
from store.files import byte_streams, fragments
from store.files.fragments import StoredBody
from store.files.model import load_file
from store.files.new_files import NewFile, create_file
from store.media import content
from store.runs.model import RunRequest, create_run
from store.store import MEDIA_LANE, Store

_SILENT_TICKS = 2  # after which all is stored, as the sender may be about to ask how much is

Change = Callable[[Transaction, FileRow], list[Extent] | None]  # gives the bytes left unused


class ResumableIntake(Intake):
    def __init__(self, store: Store, spool: Spool, file: FileRow, total_bytes: int | None) -> None:
        super().__init__(store, spool)
        self._file = file
        self._total_bytes = total_bytes

    async def receive(self, offset: int, chunks: AsyncIterator[bytes]) -> FileRow:
        """Receive bytes from an offset within the file. Those that it has already are compared."""
        try:
            return await self._receive(offset, chunks)
        except BlobMissingError as error:
            file = await self._store.database.read_inline(load_file, self._file.id)
            if file.byte_size <= self._file.byte_size:
                raise
            # A request that its sender gave up has made fragments of the parts that this one read.
            byte_streams.check_offset(file, self._file.received_bytes)
            raise StoreUnavailableError(str(error)) from error

    async def _receive(self, offset: int, chunks: AsyncIterator[bytes]) -> FileRow:
        await self._go_on_with(self._file)
        stored, silent_ticks, breaks = self._file, 0, list[Refusal]()
        async for chunk in until_broken(chunks, breaks):
            byte_streams.check_room(offset + len(chunk), self._total_bytes)
            known_count = max(0, stored.received_bytes - offset)
            await self._compare(stored, offset, chunk[:known_count])
            offset += len(chunk)
            if chunk[known_count:]:
                byte_streams.check_open(self._file)
            await self._take(chunk[known_count:])
            silent_ticks = 0 if chunk else silent_ticks + 1
            if silent_ticks >= _SILENT_TICKS:
                await self._store_all()
        await self._store_all()
        if breaks:
            raise breaks[0]
        return await self._end_request()

    async def receive_part(self, body: Spooled) -> FileRow:
        """Store a body of a file that is kept whole as it is, which spares hashing it again."""
        await self._go_on_with(self._file)
        await self._add_part(await self._put(self._file.id, body, MEDIA_LANE), body.in_memory)
        return await self._end_request()

    async def _end_request(self) -> FileRow:
        if self._file.index_offset == self._file.received_bytes:
            await self._commit(byte_streams.put_index_in_place)
            await self._read_on([])
        if self._total_bytes != self._file.total_bytes:
            await self._commit(lambda tx, file: None)
        return self._file

    async def unstored(self) -> tuple[int, bytes]:
        """Return the bytes that were taken and not stored, and the offset at which they start."""
        return self._pending.saved_until, await self._pending.read(self._pending.unsaved)

    async def _compare(self, stored: FileRow, offset: int, data: bytes) -> None:
        if not data:
            return
        try:
            found = content.read(self._store.media, stored, offset, len(data))
            is_same = b"".join([chunk async for chunk in found]) == data
        except BlobMissingError as error:  # another request has made fragments of those parts
            raise StoreUnavailableError(str(error)) from error
        if not is_same:
            span = f"{offset}-{offset + len(data) - 1}"
            message = f"Other bytes are already stored at {span}. Start a new file for other media."
            raise Refusal("fragment_conflict", message)

    async def _store_init(self, piece: range) -> None:
        blob, init = await self._put_checked(self._file.id, [piece], verify_init)

        def change(tx: Transaction, file: FileRow) -> list[Extent]:
            fragments.store_init(tx, file.id, blob, init)
            return byte_streams.move_past(tx, file, piece.stop)

        await self._commit(change, blob)
        self._movie = init.movie

    async def _store_pieces(self, pieces: list[range]) -> None:
        span = range(pieces[0].start, pieces[-1].stop)
        try:
            await self._store_fragment(span)
        except Refusal as refusal:
            if not is_parse_error(refusal):
                raise
            if len(pieces) == 1:
                self._parse_error = f"In the fragment at byte {span.start}: {refusal.message}"
                return
            for half in (pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]):
                if half[0].start == self._file.byte_size:
                    await self._store_pieces(half)

    async def _store_fragment(self, span: range) -> None:
        assert self._movie
        verify = partial(verify_piece, self._movie)
        blob, fragment = await self._put_checked(self._file.id, [span], verify)

        def change(tx: Transaction, file: FileRow) -> list[Extent]:
            fragments.store_fragment(tx, file.id, file.fragment_count, blob, fragment)
            return byte_streams.move_past(tx, file, span.stop)

        await self._commit(change, blob)

    async def _store_part(self) -> None:
        await self._add_part(*await self._put_part(self._file.id, self._pending.unsaved))

    async def _add_part(self, blob: StoredBody, recent: Sequence[bytes]) -> None:
        add = partial(byte_streams.add_part, body=blob, splitter=self._splitter, **self._verdicts)
        await self._commit(add, blob)
        await self._read_on(recent)

    async def _read_on(self, recent: Sequence[bytes]) -> None:
        file = await self._index(self._file, recent)
        if file.received_bytes == self._file.received_bytes:  # or the next commit must be refused
            self._file = file

    async def _meet_parse_error(self, parse_error: Refusal, is_in_init: bool) -> None:
        if is_in_init:
            self._is_kept_whole = True
        else:
            self._parse_error = self._parse_error or parse_error.message

    async def _commit(self, change: Change, blob: StoredBody | None = None) -> None:
        file_id, received_bytes = self._file.id, self._file.received_bytes

        def transact(tx: Transaction) -> tuple[list[Extent], FileRow]:
            unused = change(tx, byte_streams.lock_at(tx, file_id, received_bytes))
            return unused or [], byte_streams.end_if_complete(tx, file_id, self._total_bytes)

        unused, self._file = await self._store.commit([blob.extent] if blob else [], transact)
        self._pending.forget(self._file.received_bytes)
        await self._store.discard(unused)


async def receive_repeatable(
    store: Store, spool: Spool, file: FileRow, offset: int, chunks: AsyncIterator[bytes]
) -> FileRow:
    """Receive a chunk. If a copy of the same chunk gets ahead of it, go on by comparing."""
    while True:
        with ResumableIntake(store, spool, file, file.total_bytes) as intake:
            try:
                return await intake.receive(offset, chunks)
            except Refusal as refusal:
                offset, head = await intake.unstored()
                file = await store.database.read_inline(load_file, file.id)
                is_race = refusal.code in ("offset_mismatch", "file_sealed")
                if not is_race or not head or file.received_bytes <= offset:
                    raise
        chunks = _after(head, chunks)


async def _after(head: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield head
    async for chunk in rest:
        yield chunk


async def receive_index(
    store: Store,
    spool: Spool,
    file: FileRow,
    offset: int,
    sha256: str,
    chunks: AsyncIterator[bytes],
) -> None:
    """Receive an ordinary MP4's `moov` ahead of the bytes that come before it in the file."""
    byte_streams.check_resumable(byte_streams.check_open(file))
    with Spooled(spool, check=check_index_size) as body:
        await body.receive(chunks)
        await body.finish()
        if body.hex_digest != sha256:
            raise Refusal("digest_mismatch")
        header = read_header(await _first_bytes(body), 0, offset)
        if header is None or (header.type, header.size) != ("moov", body.size):
            raise invalid("moov", offset, "is not what the body holds, whole and alone")
        blob = await store.put_body(file.id, body.source, sha256)
    commit = partial(byte_streams.store_index, file_id=file.id, body=blob, offset=offset)
    if not await store.commit([blob.extent], commit):
        await store.discard([blob.extent])


def check_index_size(byte_count: int) -> None:
    if byte_count > MAX_INDEX_BYTES:
        raise Refusal("too_large", f"An index has at most {MAX_INDEX_BYTES >> 20} MiB.")


async def _first_bytes(body: Spooled) -> bytes:
    head = b""
    async for chunk in body.again():
        if len(head := head + chunk[:HEADER_BYTES]) >= HEADER_BYTES:
            break
    return head


def create_tus_file(
    tx: Transaction, key: KeyRow, new: NewFile, pipeline: str | None, idempotency_key: str | None
) -> FileRow:
    file, is_new = create_file(tx, key.org_id, new, idempotency_key)
    if not is_new:
        return file
    if pipeline:
        request = RunRequest(devices.permitted_pipeline(tx, key, pipeline).id, None, file.id, None)
        create_run(tx, key.org_id, request, None)
    return byte_streams.end_if_complete(tx, file.id, new.total_bytes)
