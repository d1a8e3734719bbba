"""Finishes complete uploads that need it: checks the MD5, and has other formats converted."""

import asyncio
import hashlib
import logging
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from fragline.errors import Refusal
from stepruntime.errors import StepError, internal_error
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import ConversionJob, KeepBody, WantPart
from stepruntime.worker.bodies import FragmentWriter
from stepruntime.worker.leases import LeasedJobs
from store.database import present
from store.database.schema import FileRow
from store.errors import BlobMissingError, StoreUnavailableError
from store.files import conversions
from store.files.byte_streams import CONVERSIONS_SIGNAL, is_complete
from store.files.conversions import LeaseLostError
from store.files.fragments import FileWarning
from store.files.parts import parts_from
from store.loops import keep_running, run_until_one_ends
from store.media import content
from store.media.integrity import item_of
from store.monitoring.log_fields import logging_about
from store.store import Store

log = logging.getLogger(__name__)

PAUSE_AFTER_OUTAGE_MS = 10_000


class Converter:
    def __init__(self, store: Store, scratch_folder: Path, slot_count: int, lease_ms: int) -> None:
        self._store = store
        self._database = store.database
        self._scratch_folder = scratch_folder
        self._slots = asyncio.Semaphore(slot_count)
        self._lease_ms = lease_ms
        self._pool = DecoderPool()
        self._jobs = LeasedJobs[_Conversion](self._slots.release)

    async def run(self) -> None:
        """Convert files until cancelled, and then hand back those in hand."""
        try:
            keep = partial(self._jobs.keep_leases, self._database.signals, self._lease_ms)
            await run_until_one_ends(
                keep_running("The converter", self._claim_for_ever),
                keep_running("The renewal of conversions", lambda: keep(self._stop_lost)),
            )
        finally:
            await self._jobs.wind_down(0, self._hand_back)
            await self._pool.close()

    async def _claim_for_ever(self) -> None:
        with self._database.signals.watch(CONVERSIONS_SIGNAL) as watch:
            while True:
                async with self._slots:  # waits for a free one
                    is_due = await self._database.read_inline(
                        conversions.is_any_due, self._database.clock()
                    )
                if is_due and (
                    file := await self._database.write(conversions.claim, self._lease_ms)
                ):
                    await self._slots.acquire()
                    with logging_about(file_id=file.id):
                        job = _Conversion(self._store, file)
                        self._jobs.start(job, self._work_on(job))
                else:
                    await watch.wait()

    async def _hand_back(self, job: "_Conversion") -> None:
        with suppress(LeaseLostError):
            await self._database.write(conversions.hand_back, job.file, 0, False)

    async def _work_on(self, job: "_Conversion") -> None:
        # If not even the outcome can be written, the lease runs out instead.
        file, write = job.file, self._database.write
        with suppress(LeaseLostError, StoreUnavailableError):
            try:
                await job.run(self._pool, self._scratch_folder)
            except LeaseLostError:
                raise
            except Exception as error:
                failure = _as_step_error(error)
                if failure.code == "unavailable":
                    log.warning("A conversion is put off: %s", failure)
                    await write(conversions.hand_back, file, PAUSE_AFTER_OUTAGE_MS, False)
                elif failure.may_retry and conversions.has_attempts_left(file):
                    await write(conversions.hand_back, file, 0, True)
                else:
                    await write(conversions.fail, file, failure.code, failure.message)

    async def _stop_lost(self, renews: bool) -> None:
        for task, job in list(self._jobs.running.items()) if renews else ():
            try:
                await self._database.write(
                    conversions.renew, job.file, self._lease_ms, job.read_bytes
                )
            except LeaseLostError:
                task.cancel()


def _as_step_error(error: Exception) -> StepError:
    match error:
        case StepError():
            return error
        case Refusal():
            return StepError(error.code, error.message)
        case StoreUnavailableError():
            return StepError("unavailable", str(error))
        case BlobMissingError():
            return StepError("media_missing", str(error))
    log.error("A conversion failed", exc_info=error)
    return internal_error(error)


class _Conversion:
    def __init__(self, store: Store, file: FileRow) -> None:
        self.read_bytes = 0
        self._store = store
        self.file = file
        self._lent = AsyncExitStack()
        self._bodies = FragmentWriter(store, file.id, lambda tx: conversions.hold(tx, file))

    async def run(self, pool: DecoderPool, scratch_folder: Path) -> None:
        file, warnings = self.file, list[FileWarning]()
        if file.md5 and is_complete(file):
            await self._check_md5()
        if file.needs_conversion:
            async with self._lent:
                job = ConversionJob(file.part_bytes, scratch_folder)
                (result,) = (await pool.run(job, self._answer)).results
            if isinstance(result, StepError):
                raise result
            warnings = result.warnings
        await self._store.database.write(conversions.finish, file, warnings)

    async def _check_md5(self) -> None:
        file, md5 = self.file, hashlib.md5(usedforsecurity=False)
        async for chunk in content.read(self._store.media, file, 0, present(file.total_bytes)):
            await asyncio.to_thread(md5.update, chunk)
        if md5.hexdigest() != file.md5:
            message = f"The upload's MD5 is {md5.hexdigest()}, not {file.md5}. Upload it again."
            raise StepError("digest_mismatch", message)

    async def _answer(self, question: object) -> object:
        await self._lent.aclose()
        match question:
            case WantPart(offset):
                file = self.file
                lead = file.received_bytes - file.part_bytes  # a live push may have begun before it
                (part,) = await self._store.database.read(parts_from, file.id, offset + lead, 1)
                local = self._store.media.verified.local(item_of(part))
                path = await self._lent.enter_async_context(local)
                span = range(part.start - lead, part.start - lead + part.byte_size)
                if span.start == self.read_bytes:  # a look at the end is no progress
                    self.read_bytes = span.stop
                return span, str(path), part.blob_offset
            case KeepBody(data):
                await self._bodies.keep(data)
        return None
