"""Reads on in a recording, and commits what it finds.

Each commit is fenced by the state that it began from, so of two processes that read the same bytes
one counts. The parts are committed before, and are safe whatever is found here.
"""

import asyncio
import hashlib
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fragline.errors import FraglineError, Refusal
from fragline.mp4.layout import begins_mp4
from fragline.mp4.movie import Movie
from fragline.mp4.verify import Fragment, Init, verified_body
from fragline.mp4.write import init_segment
from fragline.mpegts.packets import SNIFFED_BYTES, stride_of
from store.database import Transaction
from store.database.schema import FileRow, files
from store.disk.durability import disk_error
from store.files import byte_streams, fragments, telemetry
from store.files.fragments import StoredBody
from store.files.model import add_warnings, load_file, lock_file, recording_ids
from store.ids import new_id
from store.indexing import mp4, mpegts
from store.indexing.cameras import add_cameras
from store.indexing.content import Content, Step, to_convert
from store.indexing.telemetry import read_whole
from store.store import Store, lane_of

Guard = Callable[[Transaction], object]  # raises if the file is no longer the caller's to write

_READERS = {"mp4": mp4.step, "mpegts": mpegts.step}


class _OvertakenError(FraglineError):
    """Another process has read on meanwhile, or the file has ended."""


class _Body(NamedTuple):
    file_id: str
    stored: StoredBody
    verified: Init | Fragment


def format_of(file: FileRow) -> str | None:
    """Return `mp4` or `mpegts`; or `other`, `unfinished` or `unusable` once reading has stopped."""
    return str(file.indexing["format"]) if file.indexing else None


def is_readable(file: FileRow) -> bool:
    # A file with an init and no state is one that an earlier release began to convert.
    is_new = file.indexing is None and file.init_key is None
    is_known = format_of(file) in _READERS and not byte_streams.is_indexed(file)
    return file.is_kept_whole and file.status == "receiving" and (is_new or is_known)


class Indexer:
    def __init__(self, store: Store, scratch_folder: Path, guard: Guard = lambda _: None) -> None:
        self._store = store
        self._scratch_folder = scratch_folder
        self._guard = guard

    async def read_on(self, file: FileRow, recent: Sequence[bytes] = ()) -> FileRow:
        """Find all samples that have arrived, and return the file. `recent` are its last bytes."""
        size = file.part_bytes
        has_more = size >= SNIFFED_BYTES or not byte_streams.is_open(file)
        while has_more and is_readable(file):
            content = Content(self._store, file, recent if file.part_bytes == size else ())
            try:
                file, has_more = await self._step(content)
            except _OvertakenError:
                file = await self._store.database.read_inline(load_file, file.id)
        return file

    async def read_telemetry(self, file: FileRow) -> FileRow:
        """Find the telemetry of a complete file that is to be converted, or cannot be used."""
        if file.indexing is None or file.indexing.get("is_searched") or file.init_key:
            return file
        found = await read_whole(Content(self._store, file))
        return await self._commit(file, Step(file.indexing | {"is_searched": True}, findings=found))

    async def _step(self, content: Content) -> tuple[FileRow, bool]:
        file = content.file
        try:
            step = await _next_step(content)
            return await self._commit(file, step), step.has_more
        except mp4.LargeIndexError as large:
            return await self._copy_index(content, large.span), True
        except Refusal as refusal:
            if refusal.status not in (413, 422):  # it is about the store, and not the media
                raise
            state = {"format": "unusable", "code": refusal.code, "message": refusal.message}
            return await self._commit(file, Step(state)), False

    async def _commit(self, file: FileRow, step: Step) -> FileRow:
        if step.state == file.indexing:
            return file
        ids = [*recording_ids(file), *(new_id() for _ in step.movies[1:])]
        bodies = []
        for file_id, movie in zip(ids, step.movies, strict=False):
            init = init_segment(list(movie.tracks.values()), movie.timescale, movie.created_s)
            bodies.append(await self._put(file_id, [init], None))
        for file_id, found in zip(ids, step.found, strict=False):
            if found.bodies:
                camera = await self._store.database.read_inline(load_file, file_id)
                movie = await self._store.media.movie(camera)
                bodies += [await self._put(file_id, chunks, movie) for chunks in found.bodies]
        extents = [body.stored.extent for body in bodies]
        return await self._store.commit(extents, partial(self._apply, file, step, ids, bodies))

    def _apply(
        self, file: FileRow, step: Step, ids: list[str], bodies: list[_Body], tx: Transaction
    ) -> FileRow:
        add_cameras(tx, self._lock(tx, file), ids[1:])
        for file_id, stored, verified in bodies:
            if isinstance(verified, Init):
                fragments.store_init(tx, file_id, stored, verified, step.zero_s)
            else:
                number = load_file(tx, file_id).fragment_count
                fragments.store_fragment(tx, file_id, number, stored, verified)
        for file_id, found in zip(ids, step.found, strict=False):
            if found.groups:
                fragments.append_samples(tx, file_id, found.groups, found.packed_runs)
            add_warnings(tx, file_id, found.warnings)
        found_changes = telemetry.store_findings(tx, file.id, step.findings)
        tx.update(files, file.id, indexing=step.state, **found_changes)
        return load_file(tx, file.id)

    def _lock(self, tx: Transaction, read: FileRow) -> FileRow:
        self._guard(tx)
        file = lock_file(tx, read.id)
        if file.status != "receiving" or file.indexing != read.indexing:
            raise _OvertakenError
        return file

    async def _put(self, file_id: str, chunks: list[bytes], movie: Movie | None) -> _Body:
        def verify() -> tuple[bytes, str, Init | Fragment]:
            data = b"".join(chunks)
            return data, hashlib.sha256(data).hexdigest(), verified_body(data, movie)

        data, sha256, verified = await asyncio.to_thread(verify)
        stored = await self._store.put_body(file_id, [data], sha256, lane_of(verified))
        return _Body(file_id, stored, verified)

    async def _copy_index(self, content: Content, span: range) -> FileRow:
        file, sha256 = content.file, hashlib.sha256()
        try:
            with tempfile.TemporaryFile(dir=self._scratch_folder) as copy:
                for at in span[:: mp4.READ_WHOLE_BYTES]:
                    chunk = await content.read(at, min(mp4.READ_WHOLE_BYTES, span.stop - at))
                    await asyncio.to_thread(sha256.update, chunk)
                    await asyncio.to_thread(copy.write, chunk)
                copy.flush()
                body = await self._store.put_body(file.id, copy, sha256.hexdigest())
        except OSError as error:
            raise disk_error("The data folder", error) from error

        def keep(tx: Transaction) -> FileRow:
            if self._lock(tx, file).index_bytes:
                raise _OvertakenError
            byte_streams.keep_index(tx, file, body, None)
            return load_file(tx, file.id)

        return await self._store.commit([body.extent], keep)


async def _next_step(content: Content) -> Step:
    state = content.file.indexing
    if state is None:
        head = await content.read(0, SNIFFED_BYTES)
        if begins_mp4(head):
            state = mp4.first_state()
        elif stride := stride_of(head):
            state = mpegts.first_state(stride)
        else:
            return to_convert()
    return await _READERS[state["format"]](content, state)
