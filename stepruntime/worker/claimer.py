"""Claims work that belongs to no run, such as a conversion, and keeps its leases."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Generic, Protocol, TypeVar

from fragline.errors import Refusal
from stepruntime.errors import StepError, internal_error
from stepruntime.process.pool import DecoderPool
from stepruntime.worker.leases import LeasedJobs
from store.database import Database, Reader, Transaction
from store.errors import BlobMissingError, StoreUnavailableError
from store.files.conversions import LeaseLostError, has_attempts_left
from store.loops import keep_running, run_until_one_ends
from store.monitoring.log_fields import logging_about

log = logging.getLogger(__name__)

T = TypeVar("T")

PAUSE_AFTER_OUTAGE_MS = 10_000


class Queue(Protocol[T]):
    """A module of the store that leases rows of one kind."""

    NAME: str  # of that kind
    SIGNAL: str

    def is_any_due(self, reader: Reader, now_ms: int) -> bool: ...
    def claim(self, tx: Transaction, lease_ms: int) -> T | None: ...
    def hand_back(
        self, tx: Transaction, claimed: T, pause_ms: int, costs_attempt: bool
    ) -> None: ...
    def fail(self, tx: Transaction, claimed: T, code: str, message: str) -> None: ...


class Work(Protocol[T]):
    claimed: T
    claim_count: int
    log_fields: dict[str, str]

    async def run(self, pool: DecoderPool) -> None: ...
    def renew(self, tx: Transaction, lease_ms: int) -> None: ...


class Claimer(Generic[T]):
    def __init__(
        self,
        database: Database,
        queue: Queue[T],
        begin: Callable[[T], Work[T]],
        slot_count: int,
        lease_ms: int,
    ) -> None:
        self._database, self._queue, self._begin = database, queue, begin
        self._slots = asyncio.Semaphore(slot_count)
        self._lease_ms = lease_ms
        self._pool = DecoderPool()
        self._jobs = LeasedJobs[Work[T]](self._slots.release)

    async def run(self) -> None:
        """Work until cancelled, and then hand back what is in hand."""
        try:
            keep = partial(self._jobs.keep_leases, self._database.signals, self._lease_ms)
            await run_until_one_ends(
                keep_running(f"The claiming of {self._queue.NAME}s", self._claim_for_ever),
                keep_running(f"The renewal of {self._queue.NAME}s", lambda: keep(self._stop_lost)),
            )
        finally:
            await self._jobs.wind_down(0, self._hand_back)
            await self._pool.close()

    async def _claim_for_ever(self) -> None:
        database, queue = self._database, self._queue
        with database.signals.watch(queue.SIGNAL) as watch:
            while True:
                async with self._slots:  # waits for a free one
                    is_due = await database.read_inline(queue.is_any_due, database.clock())
                if is_due and (claimed := await database.write(queue.claim, self._lease_ms)):
                    await self._slots.acquire()
                    with logging_about(**(job := self._begin(claimed)).log_fields):
                        self._jobs.start(job, self._work_on(job))
                else:
                    await watch.wait()

    async def _hand_back(self, job: Work[T]) -> None:
        with suppress(LeaseLostError):
            await self._database.write(self._queue.hand_back, job.claimed, 0, False)

    async def _work_on(self, job: Work[T]) -> None:
        # If not even the outcome can be written, the lease runs out instead.
        queue, write = self._queue, self._database.write
        with suppress(LeaseLostError, StoreUnavailableError):
            try:
                await job.run(self._pool)
            except LeaseLostError:
                raise
            except Exception as error:
                failure = _as_step_error(error, queue.NAME)
                if failure.code == "unavailable":
                    log.warning("A %s is put off: %s", queue.NAME, failure)
                    await write(queue.hand_back, job.claimed, PAUSE_AFTER_OUTAGE_MS, False)
                elif failure.may_retry and has_attempts_left(job.claim_count):
                    await write(queue.hand_back, job.claimed, 0, True)
                else:
                    await write(queue.fail, job.claimed, failure.code, failure.message)

    async def _stop_lost(self, renews: bool) -> None:
        for task, job in list(self._jobs.running.items()) if renews else ():
            try:
                await self._database.write(job.renew, self._lease_ms)
            except LeaseLostError:
                task.cancel()


def _as_step_error(error: Exception, name: str) -> StepError:
    match error:
        case StepError():
            return error
        case Refusal():
            return StepError(error.code, error.message)
        case StoreUnavailableError():
            return StepError("unavailable", str(error))
        case BlobMissingError():
            return StepError("media_missing", str(error))
    log.error("A %s failed", name, exc_info=error)
    return internal_error(error)
