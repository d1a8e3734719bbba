"""Finishes one complete upload: checks its MD5, and has its samples found, converted or rebuilt."""

import asyncio
import hashlib
from contextlib import AsyncExitStack
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

from stepruntime.convert.lenders import untried_lenders
from stepruntime.errors import StepError
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import (
    ConversionJob,
    Job,
    KeepBody,
    NextCamera,
    RebuildJob,
    Rebuilt,
    WantPart,
)
from stepruntime.worker.bodies import FragmentWriter
from stepruntime.worker.claimer import Claimer
from store.database import Transaction, present
from store.database.schema import FileRow, files
from store.files import byte_streams, conversions
from store.files.fragments import FileWarning
from store.files.model import load_file, recording_ids
from store.files.parts import parts_from
from store.ids import new_id
from store.indexing import mp4
from store.indexing.cameras import add_cameras, revive
from store.indexing.indexer import Indexer, format_of
from store.media import content
from store.media.integrity import item_of
from store.store import Store

_NO_INDEX = "The MP4 has no whole 'moov' box, as after a power cut. It is stored as it came."
_NO_STREAM = "It can be rebuilt only from another recording of its stream, and it has no stream."
_NO_LENDER = "It is rebuilt once another recording of its stream brings codec settings that fit."
_MOST_TRIED = 64


def converter(
    store: Store, scratch_folder: Path, slot_count: int, lease_ms: int
) -> Claimer[FileRow]:
    begin = partial(Conversion, store, scratch_folder)
    return Claimer(store.database, conversions, begin, slot_count, lease_ms)


class Conversion:
    def __init__(self, store: Store, scratch_folder: Path, file: FileRow) -> None:
        self.claimed, self.claim_count = file, file.conversion_attempt
        self.log_fields = {"file_id": file.id}
        self._read_bytes = 0
        self._store, self._scratch_folder = store, scratch_folder
        self._lent = AsyncExitStack()
        self._hold = partial(conversions.hold, claimed=file)
        self._bodies = FragmentWriter(store, file.id, self._hold)

    def renew(self, tx: Transaction, lease_ms: int) -> None:
        conversions.renew(tx, self.claimed, lease_ms, self._read_bytes)

    async def run(self, pool: DecoderPool) -> None:
        file, warnings, scratch_folder = self.claimed, list[FileWarning](), self._scratch_folder
        indexer = Indexer(self._store, scratch_folder, self._hold)
        if file.md5 and byte_streams.is_complete(file):
            await self._check_md5()
        file = await indexer.read_on(file)
        if format_of(file) == "unfinished":
            if (rebuilt := await self._rebuild(pool, file)) is None:
                return
            file = await indexer.read_on(rebuilt)
        file = await indexer.read_telemetry(file)
        if format_of(file) == "unusable":
            raise StepError(*(present(file.indexing)[name] for name in ("code", "message")))
        if file.is_kept_whole and not byte_streams.is_indexed(file):
            job = ConversionJob(file.part_bytes, scratch_folder, file.indexing is None)
            warnings = (await self._result_of(pool, job)).warnings
        await self._store.database.write(conversions.finish, self.claimed, warnings)

    async def _check_md5(self) -> None:
        file, md5 = self.claimed, hashlib.md5(usedforsecurity=False)
        async for chunk in content.read(self._store.media, file, 0, present(file.total_bytes)):
            await asyncio.to_thread(md5.update, chunk)
        if md5.hexdigest() != file.md5:
            message = f"The upload's MD5 is {md5.hexdigest()}, not {file.md5}. Upload it again."
            raise StepError("digest_mismatch", message)

    async def _rebuild(self, pool: DecoderPool, file: FileRow) -> FileRow | None:
        """Return the file with a new index, or fail it until another recording comes."""
        write, tried = self._store.database.write, present(file.indexing).get("tried", [])
        await write(conversions.await_settings, self.claimed)
        lenders = await untried_lenders(self._store, file, tried)
        job = RebuildJob(file.part_bytes, list(lenders.values()))
        rebuilt: Rebuilt | None = await self._result_of(pool, job) if lenders else None
        if rebuilt is None:
            message = f"{_NO_INDEX} {_NO_STREAM if file.stream is None else _NO_LENDER}"
            tried = [*tried, *lenders][-_MOST_TRIED:]
            await write(conversions.fail_for_now, self.claimed, tried, message)
            return None
        moov, warnings = rebuilt
        sha256 = (await asyncio.to_thread(hashlib.sha256, moov)).hexdigest()
        body = await self._store.put_body(file.id, [moov], sha256)

        def keep(tx: Transaction) -> FileRow:
            byte_streams.keep_index(tx, held := self._hold(tx), body, None)
            byte_streams.warn(tx, held, warnings)
            tx.update(files, file.id, indexing=mp4.first_state(True), awaits_settings=False)
            if held.status == "failed":
                revive(tx, held)
            return load_file(tx, file.id)

        return await self._store.commit([body.extent], keep)

    async def _result_of(self, pool: DecoderPool, job: Job) -> Any:
        async with self._lent:
            (result,) = (await pool.run(job, self._answer)).results
        if isinstance(result, StepError):
            raise result
        return result

    async def _answer(self, question: object) -> object:
        await self._lent.aclose()
        match question:
            case WantPart(offset):
                file, lead = self.claimed, content.lead_of_parts(self.claimed)
                (part,) = await self._store.database.read(parts_from, file.id, offset + lead, 1)
                local = self._store.media.verified.local(item_of(part))
                path = await self._lent.enter_async_context(local)
                span = range(part.start - lead, part.start - lead + part.byte_size)
                if span.start == self._read_bytes:  # a look at the end is no progress
                    self._read_bytes = span.stop
                return span, str(path), part.blob_offset
            case NextCamera(number, count) if count > 1:
                file_id = (await self._store.database.write(self._camera_ids, count))[number]
                self._bodies = FragmentWriter(self._store, file_id, self._hold, Fraction(0))
            case KeepBody(data):
                await self._bodies.keep(data)
        return None

    def _camera_ids(self, tx: Transaction, count: int) -> list[str]:
        add_cameras(tx, self._hold(tx), [new_id() for _ in range(count - 1)])
        return recording_ids(load_file(tx, self.claimed.id))
