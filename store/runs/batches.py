"""Batch records: making, finding and counting them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select

from fragline.errors import Refusal
from fragline.resources import PipelineBatch
from store.clock.times import iso_time, iso_time_or_none
from store.database import Reader, Transaction, present
from store.database.schema import BatchRow, FileRow, batches, files, runs
from store.files.listing import streams_matching
from store.files.model import load_files
from store.idempotency import earlier_resource
from store.ids import new_id
from store.paging import PageRequest, RowPage, read_page
from store.runs.model import NewRun, insert_runs
from store.runs.pipelines import get_active_pipeline, load_definition
from store.webhooks.model import Notice, notify

BATCHES_SIGNAL = "batches"
LISTED_AT_ONCE = 200

_STREAMS_AT_ONCE = 100
_LOCKED = select(batches).where(batches.c.id == bindparam("id")).with_for_update(key_share=True)
_COUNTS = (
    select(runs.c.status, func.count())
    .where(runs.c.batch_id == bindparam("batch_id"))
    .group_by(runs.c.status)
)


class Footage(NamedTuple):
    """The files of a batch that names none."""

    stream: str | None  # a pattern
    camera: str | None
    from_ms: int | None
    to_ms: int | None


class BatchRequest(NamedTuple):
    pipeline_id: str
    version: int | None
    runs: Sequence[tuple[str, str | None]]  # a file's id, and the run's external id
    max_in_flight: int
    footage: Footage | None = None
    raises_alerts: bool = False


def create_batch(
    tx: Transaction, org_id: str, request: BatchRequest, idempotency_key: str | None
) -> tuple[PipelineBatch, bool]:
    """Make a batch, and return it and whether it is new. Its runs wait to be admitted."""
    batch_id, listing = new_id(), request.footage and {"footage": list(request.footage)}
    given = request._asdict() | {"footage": listing}
    # Without its defaults, a request hashes as the stored ones do.
    asked = {n: v for n, v in given.items() if v or n not in request._field_defaults}
    if earlier := earlier_resource(tx, org_id, "batch", idempotency_key, asked, batch_id):
        return get_batch(tx, org_id, earlier), False
    pipeline = get_active_pipeline(tx, org_id, request.pipeline_id)
    version = request.version or pipeline.promoted_version
    definition = load_definition(tx, pipeline.id, version)
    found = _usable_files(tx, org_id, [file_id for file_id, _ in request.runs])
    of = {"org_id": org_id, "pipeline_id": pipeline.id, "pipeline_version": version}
    row = {"id": batch_id, "max_in_flight": request.max_in_flight, "created_at_ms": tx.now_ms}
    tx.insert(batches, [of | row | {"raises_alerts": request.raises_alerts, "listing": listing}])
    entries = [(found[file_id], external_id) for file_id, external_id in request.runs]
    if any(step.is_ordered for step in definition.steps.values()):
        # A run waits for that of the file before, which must therefore get its room first.
        entries.sort(key=lambda entry: (entry[0].filed_at_ms, entry[0].id))
    _add_runs(tx, batch := lock_batch(tx, batch_id), entries)
    if listing:
        list_some(tx, batch)
    tx.wakes.add(BATCHES_SIGNAL)
    return record_batch_event(tx, org_id, batch_id, "created"), True


def _add_runs(
    tx: Transaction, batch: BatchRow, entries: Sequence[tuple[FileRow, str | None]]
) -> None:
    of = {name: getattr(batch, name) for name in ("org_id", "pipeline_id", "pipeline_version")}
    definition = load_definition(tx, batch.pipeline_id, batch.pipeline_version)
    new = [NewRun(new_id(), *entry) for entry in entries]
    insert_runs(tx, of | {"batch_id": batch.id, "awaits_admission": True}, definition, new)


def list_some(tx: Transaction, batch: BatchRow) -> None:
    """Add runs for the next of a locked batch's footage: stream by stream, and oldest first."""
    footage, room = Footage(*present(batch.listing)["footage"]), LISTED_AT_ONCE
    stream_at, *last = present(batch.listing).get("after", ("", -1, ""))
    names = streams_matching(tx, batch.org_id, footage.stream or "*") + [""] * (not footage.stream)
    left = sorted(name for name in names if name >= stream_at)  # "" stands for no stream
    wanted = _footage_query(batch, footage)
    for name in left[:_STREAMS_AT_ONCE]:
        query = wanted.filter_by(stream=name or None).limit(room)
        if name == stream_at:
            query = query.where(files.c.filed_at_ms >= last[0]).where(
                (files.c.filed_at_ms > last[0]) | (files.c.id > last[1])
            )
        if found := tx.all(FileRow, query):
            _add_runs(tx, batch, [(file, None) for file in found])
        if not (room := room - len(found)):
            after = [name, found[-1].filed_at_ms, found[-1].id]
            break
    else:
        after = [left[_STREAMS_AT_ONCE], -1, ""] if left[_STREAMS_AT_ONCE:] else []
    tx.update(
        batches, batch.id, listing={"footage": list(footage), "after": after} if after else None
    )


def _footage_query(batch: BatchRow, footage: Footage) -> Select[*tuple[Any, ...]]:
    """Select the recordings that were there when the batch was made, and nothing made of them."""
    query = select(files).filter_by(org_id=batch.org_id).order_by(files.c.filed_at_ms, files.c.id)
    # The sums keep it on the index that has its order.
    query = query.where(
        files.c.id + "" < batch.id, (files.c.status + "").not_in(("failed", "deleted"))
    )
    query = query.where(files.c.clip_id.is_(None), files.c.source_file_id.is_(None))
    if footage.camera is not None:
        query = query.where(files.c.camera + "" == footage.camera)
    if footage.from_ms is not None:
        query = query.where(files.c.recorded_until_ms > footage.from_ms)
    if footage.to_ms is not None:
        query = query.where(
            files.c.filed_at_ms < footage.to_ms, files.c.recorded_until_ms.is_not(None)
        )
    return query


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
        "alerts": row.raises_alerts,
        "listing": row.listing is not None,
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
