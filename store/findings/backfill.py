"""Indexes the outputs that were stored before the upgrade, a few at a time."""

import asyncio
import time
from itertools import groupby

from sqlalchemy import bindparam, select, tuple_

from store.database import Database, Transaction
from store.database.schema import facts, tasks
from store.files.model import load_file
from store.findings import index
from store.installation import recall
from store.paging import count_fitting
from store.runs.model import lock_run, steps_of
from store.runs.pipelines import load_definition

_CURSOR = "unindexed_after"  # a step's id and a core's start, which the migration sets
_TASKS_AT_ONCE = 500
_BYTES_AT_ONCE = 256 << 10

_NEXT = (
    select(*tasks.c["run_id", "step_id", "core_start_ms", "output_bytes"])
    .where(
        tuple_(*tasks.primary_key)
        > tuple_(*(bindparam(c.name, type_=c.type) for c in tasks.primary_key))
    )
    .order_by(*tasks.primary_key)
    .limit(_TASKS_AT_ONCE)
)


async def index_earlier_runs(database: Database) -> None:
    """Index all of them, and then wait for ever. Other writes get half of the time."""
    while await database.read(recall, _CURSOR) is not None:
        started_s = time.monotonic()
        await database.write(index_some)
        await asyncio.sleep(time.monotonic() - started_s)
    await asyncio.Event().wait()


def index_some(tx: Transaction) -> None:
    if (cursor := recall(tx, _CURSOR)) is None:
        return
    step_id, _, core_start_ms = cursor.partition(" ")
    rows = tx.all(
        tuple[str, str, int, int], _NEXT, step_id=step_id, core_start_ms=int(core_start_ms)
    )
    some = rows[: max(1, count_fitting((size for *_, size in rows), _BYTES_AT_ONCE))]
    for (run_id, step_id), same in groupby(some, lambda row: row[:2]):
        if cores_ms := [core_ms for *_, core_ms, output_bytes in same if output_bytes]:
            _index(tx, run_id, step_id, cores_ms)
    if some:
        tx.update(facts, _CURSOR, value=f"{some[-1][1]} {some[-1][2]}")
    else:
        tx.execute(facts.delete().filter_by(name=_CURSOR))


def _index(tx: Transaction, run_id: str, step_id: str, cores_ms: list[int]) -> None:
    run = lock_run(tx, run_id)
    if (file := load_file(tx, run.file_id)).status == "deleted":
        return
    unindexed = select(tasks.c.core_start_ms).filter_by(step_id=step_id, annotation_count=None)
    unindexed = unindexed.where(tasks.c.core_start_ms.in_(cores_ms), tasks.c.status == "succeeded")
    index.add(tx, run, file, step_id, tx.values(int, unindexed))
    for step in steps_of(tx, run_id):
        if step.type == "review" and step.status == "succeeded":
            definition = load_definition(tx, run.pipeline_id, run.pipeline_version)
            index.correct(tx, run, definition, step.key)
