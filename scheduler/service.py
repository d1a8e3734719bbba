"""Advances runs when an event names their file, when a timer is due, and in a slow sweep."""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import bindparam

from scheduler.control.batches import advance_for_ever
from scheduler.control.cancel import abandon_run
from scheduler.run.advance import advance_run, advance_runs
from store.database import Reader, Transaction, runs_on_loop, select_as
from store.database.base import IDS
from store.database.schema import runs, tasks
from store.errors import StoreUnavailableError
from store.loops import keep_running, reconcile, run_all
from store.monitoring.log_fields import about
from store.runs.model import lock_free_runs
from store.store import Store

log = logging.getLogger(__name__)

_TIMER_S = 0.25
_LIVE_S = 30  # for which batches hold back after a run that is in none had work
_PAUSE_RATIO = 2
_DUE_AT_ONCE = 500
_MOST_INLINE_RUNS = 4  # of one file


class _OpenRun(NamedTuple):
    id: str
    batch_id: str | None
    file_id: str


_ADMITTED = select_as(_OpenRun, runs).where(
    runs.c.completed_at_ms.is_(None), ~runs.c.awaits_admission
)
_FILES_WITH_RUNS = _ADMITTED.with_only_columns(runs.c.file_id).distinct()
_OF_FILES = _ADMITTED.where(runs.c.file_id.in_(IDS)).order_by(runs.c.file_id, runs.c.id)
_DUE_RUNS = (
    select_as(_OpenRun, runs)
    .join(tasks, tasks.c.run_id == runs.c.id)
    .where(tasks.c.due_ms <= bindparam("now_ms"))
    .order_by(tasks.c.due_ms)
    .limit(_DUE_AT_ONCE)
)
_DUE_LIVE_RUNS = _DUE_RUNS.where(runs.c.batch_id.is_(None))


class Scheduler:
    def __init__(self, store: Store, retry_base_ms: int) -> None:
        self._store = store
        self._database = store.database
        self._retry_base_ms = retry_base_ms
        self._backlog: dict[str, None] = {}  # batches' runs that have something to do, in order
        self._has_backlog = asyncio.Event()
        self._live_until_s = 0.0

    async def run(self) -> None:
        file_ids = partial(self._database.read, Reader.values, str, _FILES_WITH_RUNS)
        await run_all(
            [
                keep_running("The scheduler", self._consume),
                keep_running("The scheduler's timer", self._keep_time),
                keep_running("The scheduler's backlog", self._work_off_backlog),
                keep_running("The batches", lambda: advance_for_ever(self._database)),
                reconcile(file_ids, self._store.handler(self.advance_files, self.handle_file)),
            ]
        )

    async def handle_file(self, file_id: str) -> None:
        await self._handle(await self._database.read_inline(_open_runs_of, file_id))

    async def handle_run(self, run_id: str) -> None:
        try:
            while await self._database.write(advance_run, run_id, self._retry_base_ms):
                pass
        except StoreUnavailableError:
            raise
        except Exception:
            log.exception("Cannot schedule a run", extra=about(run_id=run_id))
            await self._database.write(abandon_run, run_id)

    async def handle_due(self) -> None:
        await self._handle(await self._database.read_inline(_due_runs, self._database.clock()))

    async def _handle(self, found: Collection[_OpenRun]) -> None:
        # A batch's runs wait their turn in memory. Should that be lost, the sweep finds them.
        self._backlog |= dict.fromkeys(run.id for run in found if run.batch_id)
        if self._backlog:
            self._has_backlog.set()
        if not all(run.batch_id for run in found):
            self._live_until_s = time.monotonic() + _LIVE_S
        await run_all(self.handle_run(run.id) for run in found if not run.batch_id)

    async def _work_off_backlog(self) -> None:
        # One at a time, so that a live upload's transaction never waits behind many.
        while await self._has_backlog.wait():
            while self._backlog:
                del self._backlog[run_id := next(iter(self._backlog))]
                started_s = time.monotonic()
                await self.handle_run(run_id)
                if started_s < self._live_until_s:  # the busier the store, the longer the pause
                    await asyncio.sleep(min(_PAUSE_RATIO * (time.monotonic() - started_s), 1))
            self._has_backlog.clear()

    async def _consume(self) -> None:
        await self._store.consume("scheduler", self.advance_files, self.handle_file)

    @runs_on_loop
    def advance_files(self, tx: Transaction, file_ids: Sequence[str]) -> list[bool]:
        """Advance files' live runs, and say of each whether any are left for later commits."""
        found = tx.all_among(_OpenRun, _OF_FILES, file_ids)
        live = groupby((run for run in found if not run.batch_id), attrgetter("file_id"))
        live_ids = [run.id for _, its in live for run in islice(its, _MOST_INLINE_RUNS)]
        if live_ids:
            self._live_until_s = time.monotonic() + _LIVE_S
        locked = lock_free_runs(tx, live_ids)
        done = {run.id for run in locked}
        done -= advance_runs(tx, locked, self._retry_base_ms, is_on_loop=True)
        left = {run.file_id for run in found if run.id not in done}
        return [file_id in left for file_id in file_ids]

    async def _keep_time(self) -> None:
        while True:
            await self.handle_due()
            await asyncio.sleep(_TIMER_S)


def _open_runs_of(reader: Reader, file_id: str) -> Sequence[_OpenRun]:
    return reader.all_among(_OpenRun, _OF_FILES, [file_id])


def _due_runs(reader: Reader, now_ms: int) -> Collection[_OpenRun]:
    found = reader.all(_OpenRun, _DUE_RUNS, now_ms=now_ms)
    is_crowded = len(found) == _DUE_AT_ONCE
    live = reader.all(_OpenRun, _DUE_LIVE_RUNS, now_ms=now_ms) if is_crowded else ()
    return dict.fromkeys([*found, *live])
