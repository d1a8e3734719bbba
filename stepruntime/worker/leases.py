"""Pieces of leased work that run side by side on the event loop."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar

from store.errors import StoreUnavailableError
from store.loops import run_all
from store.runs.tasks import CANCELLATIONS_SIGNAL
from store.signals import Signals

log = logging.getLogger(__name__)

T = TypeVar("T")

LAST_WRITE_S = 3.0


class LeasedJobs(Generic[T]):
    def __init__(self, on_done: Callable[[], None]) -> None:
        self.running: dict[asyncio.Task[None], T] = {}
        self._on_done = on_done
        self._renewed_s = time.monotonic()

    def start(self, claimed: T, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.running[task] = claimed
        task.add_done_callback(self._end)

    async def keep_leases(
        self, signals: Signals, lease_ms: int, stop_lost: Callable[[bool], Awaitable[None]]
    ) -> None:
        """Keep leases for ever. `stop_lost` is told whether to renew, or only to check.

        A renewal that fails stays due, so it is the first thing tried when this is called again.
        """
        renew_every_s = lease_ms / 3000
        with signals.watch(CANCELLATIONS_SIGNAL) as watch:
            while True:
                now_s = time.monotonic()
                is_due = now_s - self._renewed_s >= renew_every_s or not self.running
                if self.running:
                    await stop_lost(is_due)
                if is_due:
                    self._renewed_s = now_s
                await watch.wait(renew_every_s / 2)

    async def wind_down(self, grace_s: float, hand_back: Callable[[T], Awaitable[object]]) -> None:
        """Finish or hand back the work in hand. What cannot be handed back is left to its lease."""
        if self.running and grace_s:
            await asyncio.wait(self.running, timeout=grace_s)
        unfinished = dict(self.running)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        with suppress(StoreUnavailableError, TimeoutError):
            async with asyncio.timeout(LAST_WRITE_S):
                await run_all(map(hand_back, unfinished.values()))

    def _end(self, task: asyncio.Task[None]) -> None:
        del self.running[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("Leased work failed, and is left to its lease", exc_info=error)
        self._on_done()
