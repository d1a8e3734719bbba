"""Claims tasks while it has a free slot, keeps their leases, and stops those that are lost."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from stepruntime.attempt import Attempt, Workshop
from stepruntime.leased import LAST_WRITE_S, InHand
from stepruntime.messages import Models
from stepruntime.pool import DecoderPool
from stepruntime.runner import run_claim
from stepruntime.steps import KEYFRAMES_BACK
from store import tasks
from store.database.gathered import Gathered
from store.errors import StoreUnavailableError
from store.loops import keep_running
from store.monitoring.log_fields import logging_about
from store.monitoring.metrics import STEP_SECONDS
from store.store import Store
from store.tasks import Claim, Outcome, Report

log = logging.getLogger(__name__)

GRACE_S = 5.0  # at shutdown, for tasks in hand to finish
_PAUSE_AFTER_OUTAGE_S = 1.0
_MOST_UNREPORTED = 1024


class Worker:
    def __init__(
        self,
        store: Store,
        slot_count: int,
        lease_ms: int,
        models: Models,
        api_url: Callable[[], Awaitable[str]],
        grace_s: float = GRACE_S,
    ) -> None:
        self._database = store.database
        self._lease_ms = lease_ms
        self._grace_s = grace_s
        self._slot_count = slot_count
        self._reporting_count = 0
        self._has_room = asyncio.Event()
        self._reports = Gathered(store.database, tasks.report)
        self._pool = DecoderPool()
        self._shop = Workshop(store, self._pool, models, api_url)
        self._in_hand = InHand[Claim](self._has_room.set)
        self._claiming: asyncio.Task[bool] | None = None

    async def run(self) -> None:
        """Until cancelled. It then finishes or hands back the tasks in hand."""
        signals = self._database.signals
        keep = partial(self._in_hand.keep_leases, signals, self._lease_ms, self._stop_lost)
        keeper = asyncio.create_task(keep_running("The renewal of leases", keep))
        try:
            await self._pool.warm_up()
            await keep_running("The worker", self._claim_for_ever)
        finally:
            await self._wind_down()
            keeper.cancel()
            await asyncio.wait([keeper])
            await self._pool.close()

    @property
    def _room(self) -> int:
        """A slot is free as soon as its task is done, while the report waits for its commit."""
        freed_count = min(self._reporting_count, _MOST_UNREPORTED)
        return self._slot_count + freed_count - len(self._in_hand.running)

    async def _claim_for_ever(self) -> None:
        with self._database.signals.watch(tasks.TASKS_SIGNAL) as watch:
            while True:
                while (room := self._room) <= 0:
                    self._has_room.clear()
                    await self._has_room.wait()
                # Shielded, so that a claim which commits as the worker stops is not forgotten.
                self._claiming = asyncio.create_task(self._claim_into(room))
                if not await asyncio.shield(self._claiming):
                    await watch.wait()

    async def _claim_into(self, room: int) -> bool:
        claims = await self._database.write(tasks.claim, self._lease_ms, [*KEYFRAMES_BACK], room)
        for claim in claims:
            keys = ",".join(task.step.key for task in claim.tasks)
            with logging_about(file_id=claim.file.id, run_id=claim.tasks[0].run_id, step_key=keys):
                self._in_hand.start(claim, self._work_on(claim))
        return bool(claims)

    async def _work_on(self, claim: Claim) -> None:
        for lease, run_id, step, *_ in claim.tasks:
            log.debug("Starting %s of run %s at %d ms", step.key, run_id, lease.core_start_ms)
        started_s = time.monotonic()
        try:
            reports = await run_claim(Attempt(self._shop, claim))
            for task in claim.tasks:
                STEP_SECONDS.labels(task.step.type).observe(time.monotonic() - started_s)
        except StoreUnavailableError as error:
            log.warning("A task is handed back: %s", error)
            await asyncio.sleep(_PAUSE_AFTER_OUTAGE_S)
            reports = _handed_back(claim)
        self._reporting_count += 1
        self._has_room.set()
        try:
            await keep_running("A report", lambda: self._reports.write((claim, reports)))
        finally:
            self._reporting_count -= 1

    async def _stop_lost(self, renews: bool) -> None:
        running = dict(self._in_hand.running)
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
        await self._in_hand.wind_down(
            self._grace_s,
            lambda claim: self._database.write(tasks.report, [(claim, _handed_back(claim))]),
        )


def _handed_back(claim: Claim) -> list[Report]:
    return [Report(Outcome.HANDED_BACK)] * len(claim.tasks)
