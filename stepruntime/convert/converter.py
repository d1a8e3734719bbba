"""Claims the complete uploads that need a worker before their seal, and keeps their leases."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from fragline.errors import Refusal
from stepruntime.convert.conversion import Conversion
from stepruntime.errors import StepError, internal_error
from stepruntime.process.pool import DecoderPool
from stepruntime.worker.leases import LeasedJobs
from store.errors import BlobMissingError, StoreUnavailableError
from store.files import conversions
from store.files.conversions import LeaseLostError
from store.files.model import CONVERSIONS_SIGNAL
from store.loops import keep_running, run_until_one_ends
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
        self._jobs = LeasedJobs[Conversion](self._slots.release)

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
                        job = Conversion(self._store, file)
                        self._jobs.start(job, self._work_on(job))
                else:
                    await watch.wait()

    async def _hand_back(self, job: Conversion) -> None:
        with suppress(LeaseLostError):
            await self._database.write(conversions.hand_back, job.file, 0, False)

    async def _work_on(self, job: Conversion) -> None:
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
