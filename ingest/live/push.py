"""One request of a live push: reconnects, fragments that are sent again, and rolling."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from functools import partial

from fragline.errors import Refusal
from fragline.mp4.boxes import box_at
from fragline.mp4.splitter import AnotherInitError, Splitter
from fragline.mp4.verify import MAX_BODY_BYTES, Fragment, verify_init
from fragline.mpegts.demuxer import Demuxer
from fragline.mpegts.packets import SNIFFED_BYTES, stride_of
from fragline.mpegts.rolling import Cut, next_cut
from ingest.byte_stream.intake import (
    GROUP_BYTES,
    Intake,
    is_parse_error,
    until_broken,
    verify_piece,
)
from ingest.fragments.body import BODY_MEMORY_BYTES, Body, Spool, Spooled
from ingest.live.connection import Connection, with_retries
from ingest.live.formats import begins_a_recording, is_other_container
from ingest.live.rewriting import Placed, init_without_samples
from store import streams as live
from store.database.schema import FileRow, StreamRow
from store.disk.room import full_refusal
from store.errors import StorageFullError, StoreUnavailableError
from store.files import byte_streams, fragments, quotas
from store.files.clock_clues import RANKS, ClockSource
from store.files.fragments import StoredBody
from store.files.model import timeline_of
from store.files.wall_clock import WallClock
from store.ids import new_id
from store.indexing.mpegts import LONGEST_READ_BYTES
from store.store import Store
from store.streams import LockedStream, StreamState
from store.telemetry.sampling import in_body

_GROUP_SAMPLES = 10_000
_HEAD_BYTES = 1024  # by which a fragment that was cut off is known again
_UNUSABLE = ("encrypted_media", "unsupported_tracks", "init_required")
_NO_FAULT = ("bad_request", "stream_taken_over")  # links break, and `connected` says so


class _Group:
    """Pieces that will be one stored fragment."""

    def __init__(self, file: FileRow, until: int) -> None:
        self.timeline = timeline_of(file)
        self.file_offset: int = file.byte_size  # of the next piece
        self.until = until  # among the sender's bytes
        self.plan: list[range | bytes] = []
        self.hashes: list[str] = []
        self.sample_count = 0
        self.mends_cut = False


class LiveIntake(Intake):
    def __init__(self, store: Store, spool: Spool, connection: Connection) -> None:
        super().__init__(store, spool)
        self._connection = connection
        self._push = connection.push
        self._has_begun = False

    async def receive(
        self, chunks: AsyncIterator[bytes], byte_count: int | None, has_more: bool
    ) -> StreamState:
        try:
            await self._check_may_open()
            is_one_of_many = has_more or self._stream.is_continuing
            if is_one_of_many and byte_count is not None and byte_count <= BODY_MEMORY_BYTES:
                # All or nothing, so that its sender can simply send it again.
                with Spooled(self._spool) as body:
                    await body.receive(chunks)
                    await body.finish()
                    await self._receive(body.again(), has_more)
            else:
                await self._receive(chunks, has_more)
        except (Refusal, StoreUnavailableError) as trouble:
            with suppress(Refusal, StoreUnavailableError):
                await self._break_off(trouble)
            raise
        return self._connection.state

    @property
    def _stream(self) -> StreamRow:
        return self._connection.state.stream

    @property
    def _file(self) -> FileRow:
        assert self._connection.state.file
        return self._connection.state.file

    async def _check_may_open(self) -> None:
        # Before the body is asked for. Making the file decides it again.
        new, org_id = self._push.new_file, self._push.key.org_id
        if new.limits and not self._connection.state.open_file:
            opened = await self._store.database.read(quotas.open_uploads, org_id, new.uploader)
            quotas.check_may_open(opened, new.limits)

    async def _receive(self, chunks: AsyncIterator[bytes], has_more: bool) -> None:
        breaks = list[Refusal]()
        async for chunk in until_broken(chunks, breaks):
            if chunk and not self._has_begun:
                await self._begin(chunk)
            if self._parse_error and (chunk.strip(b"\0") or self._file.part_bytes > MAX_BODY_BYTES):
                raise Refusal("invalid_mp4", self._parse_error)
            await self._take(chunk)
        await self._store_whole_pieces()
        if breaks and not self._is_kept_whole:
            raise breaks[0]
        await self._store_all()
        if breaks:
            raise breaks[0]

        def finish(live: LockedStream) -> None:
            if not has_more:
                live.end_file()
            elif self._has_begun:
                live.change(is_continuing=True)
            live.change(connection=None)

        await self._commit(finish)

    async def _begin(self, chunk: bytes) -> None:
        self._has_begun, file = True, self._connection.state.open_file
        if file and self._stream.is_continuing and not begins_a_recording(chunk):
            await self._go_on_with(file)
            await self._commit(lambda live: live.change(is_continuing=False))
        elif file:
            is_proper = byte_streams.splitter_of(file).is_between_fragments(file.received_bytes)
            cut = None if is_proper or not file.part_bytes else {"byte_size": file.part_bytes}
            await self._commit(partial(_start_again, offset=0, cut=cut))

    async def _break_off(self, trouble: Refusal | StoreUnavailableError) -> None:
        outage = full_refusal() if isinstance(trouble, StorageFullError) else Refusal("unavailable")
        refusal = trouble if isinstance(trouble, Refusal) else outage
        error = {"code": refusal.code, "message": refusal.message}
        cut = await self._cut(self._pending.end) if self._has_begun else None

        def release(live: LockedStream) -> None:
            if refusal.code == "media_damaged":  # or each reconnect would go on with that file
                live.end_file()
            elif self._has_begun and live.file:
                _start_again(live, 0, cut)
            live.change(connection=None, error=None if refusal.code in _NO_FAULT else error)

        await self._commit(release)

    async def _cut(self, end: int) -> dict[str, object] | None:
        """Describe what has come of a fragment that will not go on past that offset."""
        rest, splitter = range(self._start_of_pending, end), self._splitter
        is_proper = splitter.is_between_fragments(end) and splitter.start == rest.start
        if is_proper or not splitter.has_init or not self._connection.state.open_file:
            return None
        return {"byte_size": len(rest), "head": await self._head_of(rest)}

    async def _head_of(self, span: range) -> str:
        return hashlib.sha256(await self._pending.read(span[:_HEAD_BYTES])).hexdigest()

    async def _meet_parse_error(self, parse_error: Refusal, is_in_init: bool) -> None:
        splitter = self._splitter
        if isinstance(parse_error, AnotherInitError):
            await self._restart_at(splitter.offset)
        elif is_in_init:
            start = self._start_of_pending
            head = await self._pending.read(range(start, self._pending.end)[:_HEAD_BYTES])
            is_ordinary_mp4 = begins_a_recording(head) and parse_error.code != "invalid_mp4"
            if parse_error.code in _UNUSABLE or not (is_ordinary_mp4 or is_other_container(head)):
                raise parse_error
            self._is_kept_whole = True
            # No more than it takes, as a file may be due to end in the rest.
            until = max(self._pending.saved_until, min(self._pending.end, start + SNIFFED_BYTES))
            await self._store_in_new_file(range(start, until))
        else:
            # A power cut leaves zeros, and they end a recording as its last box would.
            rest = range(splitter.needed_until - 4, self._pending.end)
            if (await self._pending.read(rest)).strip(b"\0"):
                raise parse_error
            self._parse_error = parse_error.message

    @property
    def _start_of_pending(self) -> int:
        file = self._connection.state.open_file
        return int(file.received_bytes - file.part_bytes) if file else 0

    async def _restart_at(self, offset: int) -> None:
        # The first bytes of the new init may be in a part, which goes with what came before.
        head = await self._pending.read(range(offset, max(offset, self._pending.saved_until)))
        await self._commit(partial(_start_again, offset=offset, cut=await self._cut(offset)))
        self._pending.restart(offset, head)
        self._splitter = Splitter.at(offset, has_init=False)

    async def _store_init(self, piece: range) -> None:
        with Body(self._spool) as body:
            await body.receive(self._pending.chunks([piece]))
            init = await body.check(None, verify_init)
            file = self._connection.state.open_file
            is_same = file and file.init_key and body.hex_digest == self._stream.init_sha256
            file_id = file.id if file and not file.init_key else new_id()
            found = await in_body(init, None, body.read)
            blob = None if is_same else (await self._put(file_id, body))._replace(findings=found)

        def change(live: LockedStream) -> None:
            if blob:
                self._make_file(live, file_id)
                fragments.store_init(live.tx, file_id, blob, init)
                live.change(init_sha256=blob.sha256, first_file_id=file_id)
            live.change(is_replaying=blob is None)
            live.move_past(piece.stop)
            live.start_run(self._push, self._push.pipeline)

        await self._commit(change, piece.stop)
        self._movie = init.movie

    def _make_file(self, live: LockedStream, file_id: str) -> None:
        if live.file and live.file.id != file_id:
            live.move_past(0)  # its parts are the beginning of the new file
        if not live.file or live.file.id != file_id:
            live.start_file(self._push, file_id, self._push.new_file, self._push.pipeline)

    async def _store_part(self) -> None:
        if self._connection.state.open_file is None and not self._splitter.has_init:
            await self._store_in_new_file(self._pending.unsaved)
            return
        while self._is_kept_whole and (cut := await self._next_cut()):
            await self._roll_at(cut)
        blob, recent = await self._put_part(self._file.id, self._pending.unsaved)
        await self._commit(partial(self._add_part, blob=blob), self._pending.end)
        file = await self._index(self._file, recent)
        self._connection.state = self._connection.state._replace(file=file)

    async def _next_cut(self) -> Cut | None:
        """Return where MPEG-TS is due to roll, among the bytes that are not stored yet."""
        state, start, end = self._file.indexing, self._start_of_pending, self._pending.end
        if state and state["format"] != "mpegts":
            return None
        if state and state["cameras"]:
            reader = Demuxer.load(state["cameras"][0])
        elif stride := stride_of(await self._pending.read(range(start, end)[:SNIFFED_BYTES])):
            reader = Demuxer(stride, {}, 0)
        else:
            return None
        data = await self._pending.read(range(start + reader.offset, end)[:LONGEST_READ_BYTES])
        asked = (data, reader, self._push.roll_ms, self._pending.saved_until - start)
        cut = await asyncio.to_thread(next_cut, *asked)
        return cut and cut._replace(offset=start + cut.offset)

    async def _roll_at(self, cut: Cut) -> None:
        old, file_id, rest = self._file, new_id(), range(self._pending.saved_until, cut.offset)
        blob = (await self._put_part(old.id, rest))[0] if rest else None
        start = cut.offset - len(cut.lead_in)

        def change(live: LockedStream) -> None:
            if blob:
                self._add_part(live, blob)
            self._start_next_file(live, old, file_id, cut.at_ms)
            live.move_past(start, has_init=False)

        await self._commit(change, cut.offset)
        self._pending.restart(start, cut.lead_in)

    async def _store_in_new_file(self, span: range) -> None:
        file = self._connection.state.open_file
        file_id = file.id if file and not file.init_key else new_id()
        blob, _ = await self._put_part(file_id, span)

        def change(live: LockedStream) -> None:
            self._make_file(live, file_id)
            live.move_past(span.start, has_init=False)
            self._add_part(live, blob)

        await self._commit(change, span.stop)

    def _add_part(self, live: LockedStream, blob: StoredBody) -> None:
        byte_streams.add_part(live.tx, live.filling, blob, self._splitter, **self._verdicts)
        live.reload()

    async def _store_pieces(self, pieces: list[range]) -> None:
        group = _Group(self._file, pieces[0].start)
        for piece in pieces:
            is_full = sum(map(len, group.plan)) + len(piece) > GROUP_BYTES
            if group.plan and (is_full or group.sample_count > _GROUP_SAMPLES):
                group = await self._store_group(group)
            try:
                placed = await self._place(group, piece)
            except Refusal as parse_error:
                await self._store_group(group)
                where = f"In the fragment at byte {piece.start}: {parse_error.message}"
                raise (
                    Refusal(parse_error.code, where) if is_parse_error(parse_error) else parse_error
                ) from None
            if placed:
                group = await self._add(group, *placed)
            group.until = piece.stop
        await self._store_group(group)

    async def _place(self, group: _Group, piece: range) -> tuple[Placed, str] | None:
        """Return a piece as it is to be stored, with its hash, or None if the stream has it."""
        assert self._movie
        with Body(self._spool) as body:
            await body.receive(self._pending.chunks([piece]))
            fragment = await body.check(None, partial(verify_piece, self._movie))
        stream, sha256 = self._stream, body.hex_digest
        if cut := stream.cut:
            group.mends_cut |= cut.get("head") == await self._head_of(piece[: cut["byte_size"]])
        was_pushed = partial(self._store.database.read_inline, live.was_pushed, stream, sha256)
        if stream.is_replaying and not group.plan and await with_retries(was_pushed):
            return None
        place = (piece, fragment, group.timeline, group.file_offset)
        return await asyncio.to_thread(Placed, *place), sha256

    async def _add(self, group: _Group, placed: Placed, sha256: str) -> _Group:
        keyframe_ms = placed.keyframe_from(self._push.roll_ms)
        if keyframe_ms is not None:
            await self._store_group(group)
            await self._roll(placed, keyframe_ms, sha256)
            return _Group(self._file, placed.span.stop)
        plan = placed.whole()
        group.plan += plan
        group.hashes.append(sha256)
        group.file_offset += sum(map(len, plan))
        group.sample_count += placed.sample_count
        return group

    async def _store_group(self, group: _Group) -> _Group:
        """Store a group of pieces, and return the next group."""
        stored = await self._put_fragment(self._file.id, group.plan)
        has_moved = group.until > self._start_of_pending

        def change(live: LockedStream) -> None:
            if stored or group.mends_cut:
                live.settle_cut(group.mends_cut)
            if stored:
                live.append(*stored, group.hashes)
            live.move_past(group.until)

        if has_moved or group.mends_cut:
            await self._commit(change, group.until)
        return _Group(self._file, group.until)

    async def _roll(self, placed: Placed, keyframe_ms: int, sha256: str) -> None:
        """Begin the next file, in one transaction, so that no break loses a piece or doubles it."""
        old, file_id = self._file, new_id()
        before, after = placed.split_at(keyframe_ms)
        last = await self._put_fragment(old.id, before)
        init_blob, init = await self._put_checked(file_id, [await self._init_of(old)], verify_init)
        first = await self._put_fragment(file_id, after)

        def change(live: LockedStream) -> None:
            assert first
            if last:
                live.append(*last, [])
            live.move_past(placed.span.stop)
            self._start_next_file(live, old, file_id, keyframe_ms)
            fragments.store_init(live.tx, file_id, init_blob, init)
            live.append(*first, [sha256])
            live.move_past(placed.span.stop)

        await self._commit(change, placed.span.stop)

    def _start_next_file(self, live: LockedStream, old: FileRow, file_id: str, at_ms: int) -> None:
        clock = WallClock.load(old.clock)
        is_told = RANKS[clock.source] >= RANKS[ClockSource.TOLD]
        new = self._push.new_file._replace(
            labels=self._push.new_file.labels or old.labels,
            recorded_at_ms=clock.recorded_ms(at_ms) if is_told else None,
            limits=None,  # it only takes the place of the file before it
        )
        live.start_file(self._push, file_id, new, self._push.pipeline or self._stream.pipeline)

    async def _init_of(self, file: FileRow) -> bytes:
        assert self._movie
        read = partial(self._store.media.read_init, file)
        moov = await with_retries(partial(read, file.moov_offset, file.moov_size))
        bare = await asyncio.to_thread(init_without_samples, box_at(moov, 0), self._movie)
        return bare or await with_retries(partial(read, 0, file.moov_offset)) + moov

    async def _put_fragment(
        self, file_id: str, plan: list[range | bytes]
    ) -> tuple[StoredBody, Fragment] | None:
        assert self._movie
        verify = partial(verify_piece, self._movie)
        return await self._put_checked(file_id, plan, verify) if plan else None

    async def _put(self, file_id: str, body: Spooled, lane: str | None = None) -> StoredBody:
        return await with_retries(partial(super()._put, file_id, body, lane))

    async def _commit(self, work: Callable[[LockedStream], object], stored_until: int = 0) -> None:
        unused = await self._connection.commit(work)
        self._pending.forget(stored_until)
        self._pending.file_id = self._stream.file_id or ""
        await self._store.discard(unused)


def _start_again(live: LockedStream, offset: int, cut: Mapping[str, object] | None) -> None:
    # An init comes next, at that offset among the sender's bytes.
    if live.filling.is_kept_whole:
        live.end_file()  # nothing can continue it
    else:
        live.move_past(offset, has_init=False)
        live.note_cut(cut)
        live.change(is_continuing=False)
