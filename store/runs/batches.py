"""Batch records: making, finding and counting them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from fragline.errors import Refusal
from fragline.resources import PipelineBatch
from store.clock.times import iso_time, iso_time_or_none
from store.database import Reader, Transaction
from store.database.schema import BatchRow, FileRow, batches, runs
from store.files.model import load_files
from store.idempotency import earlier_resource
from store.ids import new_id
from store.paging import PageRequest, RowPage, read_page
from store.runs.model import NewRun, insert_runs
from store.runs.pipelines import get_active_pipeline, load_definition
from store.webhooks.model import Notice, notify

BATCHES_SIGNAL = "batches"

_LOCKED = select(batches).where(batches.c.id == bindparam("id")).with_for_update(key_share=True)
_COUNTS = (
    select(runs.c.status, func.count())
    .where(runs.c.batch_id == bindparam("batch_id"))
    .group_by(runs.c.status)
)


class BatchRequest(NamedTuple):
    pipeline_id: str
    version: int | None
    runs: Sequence[tuple[str, str | None]]  # a file's id, and the run's external id
    max_in_flight: int


def create_batch(
    tx: Transaction, org_id: str, request: BatchRequest, idempotency_key: str | None
) -> tuple[PipelineBatch, bool]:
    """Make a batch, and return it and whether it is new. Its runs wait to be admitted."""
    batch_id = new_id()
    if earlier := earlier_resource(
        tx, org_id, "batch", idempotency_key, request._asdict(), batch_id
    ):
        return get_batch(tx, org_id, earlier), False
    pipeline = get_active_pipeline(tx, org_id, request.pipeline_id)
    version = request.version or pipeline.promoted_version
    definition = load_definition(tx, pipeline.id, version)
    found = _usable_files(tx, org_id, [file_id for file_id, _ in request.runs])
    of = {"org_id": org_id, "pipeline_id": pipeline.id, "pipeline_version": version}
    row = {"id": batch_id, "max_in_flight": request.max_in_flight, "created_at_ms": tx.now_ms}
    tx.insert(batches, [of | row])
    new = [NewRun(new_id(), found[file_id], external_id) for file_id, external_id in request.runs]
    insert_runs(tx, of | {"batch_id": batch_id, "awaits_admission": True}, definition, new)
    tx.wakes.add(BATCHES_SIGNAL)
    return record_batch_event(tx, org_id, batch_id, "created"), True


def _usable_files(reader: Reader, org_id: str, ids: list[str]) -> dict[str, FileRow]:
    found = {id_: file for id_, file in load_files(reader, ids).items() if file.org_id == org_id}
    for status in ("not_found", "failed", "deleted"):
        if bad := [i for i in ids if (found[i].status if i in found else "not_found") == status]:
            message = f"{len(bad)} of the files are {status.replace('_', ' ')}; see 'file_ids'."
            raise Refusal(f"file_{status}", message, file_ids=bad)
    return found


def record_batch_event(tx: Transaction, org_id: str, batch_id: str, what: str) -> PipelineBatch:
    batch = get_batch(tx, org_id, batch_id)
    data = {"batch_id": batch_id, "at": iso_time(tx.now_ms), **batch}
    notify(tx, org_id, [Notice(f"pipeline_batch.{what}", None, lambda: data)])
    return batch


def lock_batch(tx: Transaction, batch_id: str) -> BatchRow:
    return tx.one(BatchRow, _LOCKED, id=batch_id)


def get_batch(reader: Reader, org_id: str, batch_id: str) -> PipelineBatch:
    found = reader.first(BatchRow, select(batches).filter_by(id=batch_id, org_id=org_id))
    if found is None:
        raise Refusal("batch_not_found")
    return _counted(reader, found)


def list_batches(
    reader: Reader, org_id: str, page: PageRequest
) -> tuple[list[PipelineBatch], RowPage[BatchRow]]:
    found = read_page(
        reader, BatchRow, select(batches).filter_by(org_id=org_id), batches.c.id, page
    )
    return [_counted(reader, row) for row in found.rows], found


def _counted(reader: Reader, row: BatchRow) -> PipelineBatch:
    counts = Counter(dict(reader.all(tuple[str, int], _COUNTS, batch_id=row.id)))
    return {
        "id": row.id,
        "status": "running" if row.completed_at_ms is None else "completed",
        "pipeline_id": row.pipeline_id,
        "pipeline_version": row.pipeline_version,
        "max_in_flight": row.max_in_flight,
        "run_count": counts.total(),
        "pending_count": counts["pending"],
        "running_count": counts["running"],
        "succeeded_count": counts["succeeded"],
        "failed_count": counts["failed"],
        "filtered_count": counts["filtered"],
        "cancelled_count": counts["cancelled"],
        "created_at": iso_time(row.created_at_ms),
        "cancel_requested_at": iso_time_or_none(row.cancel_requested_at_ms),
        "completed_at": iso_time_or_none(row.completed_at_ms),
    }
