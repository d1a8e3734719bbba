"""Claims tasks while it has a free slot, keeps their leases, and stops those that are lost.

While slow tasks hold every slot, live windows of other steps get spare ones.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial

from fragline.definitions.step_types import STEP_TYPES
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import Models
from stepruntime.worker.attempt import Attempt, WorkerContext
from stepruntime.worker.dispatch import run_claim
from stepruntime.worker.functions import Offer
from stepruntime.worker.head_starts import HeadStarts
from stepruntime.worker.leases import LAST_WRITE_S, LeasedJobs
from store.database.write_batcher import Pace, WriteBatcher
from store.errors import StoreUnavailableError
from store.loops import keep_running, run_all
from store.monitoring.log_fields import logging_about
from store.monitoring.metrics import STEP_SECONDS
from store.runs import tasks
from store.runs.tasks import Claim, Lease, Outcome, Report
from store.store import Store

log = logging.getLogger(__name__)

GRACE_S = 5.0  # at shutdown, for tasks in hand to finish
_PAUSE_AFTER_OUTAGE_S = 1.0
_MOST_UNREPORTED = 1024
_REPORTS_AT_ONCE = 512
_REPORTS_PACE = Pace(pause_s=0.25, flood_s=0.1)  # without it, half as many windows are recorded
_SLOW_S = 0.25
_WARM_SPARE_AFTER_S = 1.0
_LEAST_SPARES = 2
_SHARING_TYPES = [name for name, it in STEP_TYPES.items() if it.runner == "shared_decode"]


class Worker:
    def __init__(
        self,
        store: Store,
        slot_count: int,
        lease_ms: int,
        models: Models,
        api_url: Callable[[], Awaitable[str]],
        offer: Offer | None = None,
        grace_s: float = GRACE_S,
    ) -> None:
        self._database = store.database
        self._lease_ms = lease_ms
        self._grace_s = grace_s
        self._slot_count = slot_count
        self._slots = asyncio.Semaphore(slot_count)
        self._reporting_count = self._spares_in_use = 0
        self._started_s = time.monotonic()  # the last task that took a slot
        self._has_room = asyncio.Event()
        self._reports = WriteBatcher[tuple[Claim, Sequence[Report]], None](
            store.database, tasks.report, _first_lease, _REPORTS_PACE, _REPORTS_AT_ONCE
        )
        self._pool = DecoderPool()
        ahead = HeadStarts(store, self._pool, models)
        self._context = WorkerContext(store, self._pool, models, api_url, offer or Offer(), ahead)
        self._queues = deque(self._context.offer.queues)
        self._jobs = LeasedJobs[Claim](self._has_room.set)
        self._claiming: asyncio.Task[bool] | None = None

    async def run(self) -> None:
        """Run tasks until cancelled, and then finish or hand back those in hand."""
        signals = self._database.signals
        keep = partial(self._jobs.keep_leases, signals, self._lease_ms, self._stop_lost)
        keeper = asyncio.create_task(keep_running("The renewal of leases", keep))
        try:
            await self._pool.warm_up()
            await run_all([keep_running("The worker", self._claim_for_ever), self._work_ahead()])
        finally:
            await self._wind_down()
            keeper.cancel()
            await asyncio.wait([keeper])
            await self._pool.close()

    async def _work_ahead(self) -> None:
        def is_idle() -> bool:
            return len(self._jobs.running) < self._slot_count

        if not self._context.offer.is_exclusive:
            await keep_running("The head starts", partial(self._context.head_starts.run, is_idle))

    @property
    def _room(self) -> int:
        """Return how many tasks to claim. A slot is free while its report waits for the commit.

        Where tasks take less time than claiming them, each slot may have its next one waiting.
        """
        wanted_count = self._slot_count * (2 if self._reports.is_flooded else 1)
        freed_count = min(self._reporting_count, _MOST_UNREPORTED)
        return wanted_count + freed_count + self._spares_in_use - len(self._jobs.running)

    @property
    def _spare_room(self) -> int:
        if self._context.offer.is_exclusive:  # a GPU has room for only so many copies of a model
            return 0
        is_slow = time.monotonic() - self._started_s >= _SLOW_S
        return max(self._slot_count, _LEAST_SPARES) - self._spares_in_use if is_slow else 0

    async def _claim_for_ever(self) -> None:
        with self._database.signals.watch(tasks.TASKS_SIGNAL) as watch:
            while True:
                self._has_room.clear()
                if self._room > 0:
                    if not await self._claim(self._room, is_spare=False):
                        await watch.wait()
                elif not (self._spare_room > 0 and await self._claim(1, is_spare=True)):
                    if (
                        self._spare_room > 0
                        and time.monotonic() - self._started_s >= _WARM_SPARE_AFTER_S
                    ):
                        await self._pool.warm_up()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_SLOW_S):
                            await self._has_room.wait()

    async def _claim(self, room: int, is_spare: bool) -> bool:
        # Shielded, so that a claim which commits as the worker stops is not forgotten.
        self._claiming = asyncio.create_task(self._claim_into(room, is_spare))
        return await asyncio.shield(self._claiming)

    async def _claim_into(self, room: int, is_spare: bool) -> bool:
        held = (task for claim in self._jobs.running.values() for task in claim.tasks)
        busy_step_ids = sorted({task.lease.step_id for task in held}) if is_spare else None
        self._queues.rotate()  # so that none is always last
        asked = (self._lease_ms, _SHARING_TYPES, room, busy_step_ids, [*self._queues])
        claims = await self._database.write(tasks.claim, *asked)
        for claim in claims:
            keys = ",".join(task.step.key for task in claim.tasks)
            self._spares_in_use += is_spare
            with logging_about(file_id=claim.file.id, run_id=claim.tasks[0].run_id, step_key=keys):
                self._jobs.start(claim, self._work_on(claim, is_spare))
        if claims and not is_spare:
            self._started_s = time.monotonic()
        return bool(claims)

    async def _work_on(self, claim: Claim, is_spare: bool) -> None:
        for lease, run_id, step, *_ in claim.tasks:
            log.debug("Starting %s of run %s at %d ms", step.key, run_id, lease.core_start_ms)
        try:
            async with nullcontext() if is_spare else self._slots:
                started_s = time.monotonic()
                reports = await run_claim(Attempt(self._context, claim))
            for task in claim.tasks:
                STEP_SECONDS.labels(task.step.type).observe(time.monotonic() - started_s)
        except StoreUnavailableError as error:
            log.warning("A task is handed back: %s", error)
            await asyncio.sleep(_PAUSE_AFTER_OUTAGE_S)
            reports = _handed_back(claim)
        finally:
            self._spares_in_use -= is_spare
        self._reporting_count += 1
        self._has_room.set()
        try:
            await keep_running("A report", lambda: self._reports.write((claim, reports)))
        finally:
            self._reporting_count -= 1

    async def _stop_lost(self, renews: bool) -> None:
        running = dict(self._jobs.running)
        leases = [task.lease for claim in running.values() for task in claim.tasks]
        if renews:
            held = await self._database.write(tasks.renew, leases, self._lease_ms)
        else:
            held = await self._database.read(tasks.still_held, leases)
        for work, claim in running.items():
            if not any(task.lease in held for task in claim.tasks):
                work.cancel()

    async def _wind_down(self) -> None:
        if self._claiming:
            with suppress(StoreUnavailableError, TimeoutError):
                await asyncio.wait_for(self._claiming, LAST_WRITE_S)
        await self._jobs.wind_down(
            self._grace_s,
            lambda claim: self._database.write(tasks.report, [(claim, _handed_back(claim))]),
        )


def _handed_back(claim: Claim) -> list[Report]:
    return [Report(Outcome.HANDED_BACK)] * len(claim.tasks)


def _first_lease(ended: tuple[Claim, Sequence[Report]]) -> Lease:
    return ended[0].tasks[0].lease
