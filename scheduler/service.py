"""Advances runs when an event names their file, when a timer is due, and in a slow sweep."""

import asyncio
import logging

from sqlalchemy import bindparam, select

from scheduler.advance import advance_run
from scheduler.control import abandon_run
from store.database import Reader
from store.errors import StoreUnavailableError
from store.loops import keep_running, reconcile, run_all
from store.runs import open_run_ids
from store.store import Store
from store.tables import runs, tasks

log = logging.getLogger(__name__)

_TIMER_S = 0.25
_DUE_RUNS = select(tasks.c.run_id).where(tasks.c.due_ms <= bindparam("now_ms")).limit(500)


class Scheduler:
    def __init__(self, store: Store, retry_base_ms: int) -> None:
        self._store = store
        self._database = store.database
        self._retry_base_ms = retry_base_ms

    async def run(self) -> None:
        await run_all(
            [
                keep_running("The scheduler", self._consume),
                keep_running("The scheduler's timer", self._keep_time),
                reconcile(self._database, _all_open_runs, self.handle_run),
            ]
        )

    async def handle_file(self, file_id: str) -> None:
        await run_all(map(self.handle_run, await self._database.glance(open_run_ids, file_id)))

    async def handle_run(self, run_id: str) -> None:
        try:
            while await self._database.write(advance_run, run_id, self._retry_base_ms):
                pass
        except StoreUnavailableError:
            raise
        except Exception:
            log.exception("Cannot schedule run %s", run_id)
            await self._database.write(abandon_run, run_id)

    async def handle_due(self) -> None:
        run_ids = await self._database.glance(_due_runs, self._database.clock())
        await run_all(map(self.handle_run, run_ids))

    async def _consume(self) -> None:
        await self._store.events.consume("scheduler", self.handle_file)

    async def _keep_time(self) -> None:
        while True:
            await self.handle_due()
            await asyncio.sleep(_TIMER_S)


def _due_runs(reader: Reader, now_ms: int) -> set[str]:
    return {row.run_id for row in reader.all(_DUE_RUNS, now_ms=now_ms)}


def _all_open_runs(reader: Reader) -> list[str]:
    return [row.id for row in reader.all(select(runs.c.id).where(runs.c.completed_at_ms.is_(None)))]
