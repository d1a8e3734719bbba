"""Run records: making and finding them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from fragline.definitions import Definition
from fragline.errors import Refusal
from store.database import Reader, Transaction
from store.database.base import IDS
from store.database.schema import (
    FileRow,
    RunRow,
    StepRow,
    files,
    run_events,
    runs,
    steps,
    window_shapes,
)
from store.files.model import check_usable, emit_watermark, get_file, lock_file
from store.idempotency import earlier_resource
from store.ids import new_id
from store.paging import PageRequest, RowPage, matching, read_page
from store.runs.history import event_data, notice_of
from store.runs.pipelines import get_active_pipeline, load_definition
from store.states import FileState
from store.webhooks.model import notify

_RUN = select(runs).where(runs.c.id == bindparam("id"))
_LOCKED_RUN = _RUN.with_for_update(key_share=True)
_FREE_RUNS = (
    select(runs).where(runs.c.id.in_(IDS)).with_for_update(key_share=True, skip_locked=True)
)


class ShownRun(RunRow):
    file_status: FileState


_FILE_STATUS = files.c.status.label("file_status")
_SHOWN_RUN = select(runs, _FILE_STATUS).join(files).where(runs.c.id == bindparam("id"))
_STEPS = select(steps).where(steps.c.run_id == bindparam("run_id")).order_by(steps.c.position)
_STEPS_AMONG = select(steps).where(steps.c.run_id.in_(IDS)).order_by(steps.c.position)
_OPEN_RUNS = select(runs.c.id).where(
    runs.c.file_id == bindparam("file_id"), runs.c.completed_at_ms.is_(None)
)


class RunRequest(NamedTuple):
    pipeline_id: str
    version: int | None
    file_id: str
    external_id: str | None


class NewRun(NamedTuple):
    id: str
    file: FileRow
    external_id: str | None


class RunRecord(NamedTuple):
    run: ShownRun
    steps: Sequence[StepRow]


def create_run(
    tx: Transaction,
    org_id: str,
    request: RunRequest,
    idempotency_key: str | None,
    device: str | None = None,
) -> tuple[RunRecord, bool]:
    """Return the run, and whether it is new."""
    run_id, asked = new_id(), request._asdict()
    if earlier := earlier_resource(tx, org_id, "run", idempotency_key, asked, run_id, device):
        return get_run(tx, org_id, earlier), False
    pipeline = get_active_pipeline(tx, org_id, request.pipeline_id)
    if request.version:
        load_definition(tx, pipeline.id, request.version)  # to refuse it before the file
    # Under the file's lock, no fragment can slip between the shapes and the event.
    file = check_usable(lock_file(tx, get_file(tx, org_id, request.file_id).id))
    version = request.version or pipeline.version_for(file.stream)
    definition = load_definition(tx, pipeline.id, version)
    of = {"org_id": org_id, "pipeline_id": pipeline.id, "pipeline_version": version}
    insert_runs(tx, of, definition, [NewRun(run_id, file, request.external_id)])
    register_shapes(tx, file, definition)
    return get_run(tx, org_id, run_id), True


def insert_runs(
    tx: Transaction, shared: Mapping[str, Any], definition: Definition, new: Sequence[NewRun]
) -> None:
    """Insert any number of runs in a few statements. `shared` has the columns that they share."""
    fresh = {**shared, "status": "pending", "event_count": 1, "created_at_ms": tx.now_ms}
    rows = [
        fresh | {"id": id_, "file_id": file.id, "external_id": name, "late_count": file.late_count}
        for id_, file, name in new
    ]
    tx.insert(runs, rows)
    tx.insert(steps, [step for each in new for step in _step_rows(each.id, definition)])
    topic, created = (
        "pipeline_run.created",
        [event_data(r, 1, tx.now_ms, status="pending") for r in rows],
    )
    first = {"sequence": 1, "topic": topic}
    tx.insert(run_events, [first | {"run_id": data["run_id"], "data": data} for data in created])
    told = zip(rows, new, created, strict=True)
    notify(
        tx, shared["org_id"], [notice_of(row, each.file, topic, data) for row, each, data in told]
    )


def register_shapes(tx: Transaction, file: FileRow, definition: Definition) -> None:
    """Ask for the windows that a definition needs. The caller holds the file's lock."""
    uncut = {"file_id": file.id, "window_count": 0, "cut_ms": 0, "is_complete": False}
    shapes = {step.shape for step in definition.steps.values() if step.shape}
    tx.insert_missing(window_shapes, [uncut | shape._asdict() for shape in shapes])
    emit_watermark(tx, file)


def _step_rows(run_id: str, definition: Definition) -> list[dict[str, Any]]:
    counts = dict.fromkeys(("attempt", "watermark_ms", "opened_count", "opened_ms"), 0)
    fresh = {"run_id": run_id, "status": "pending", **counts}
    return [
        fresh
        | {"id": new_id(), "position": n, "key": s.key, "namespace": s.namespace, "type": s.type}
        for n, s in enumerate(definition.steps.values())
    ]


def load_run(reader: Reader, run_id: str) -> RunRow:
    return reader.one(RunRow, _RUN, id=run_id)


def lock_run(tx: Transaction, run_id: str) -> RunRow:
    return tx.one(RunRow, _LOCKED_RUN, id=run_id)


def steps_of(reader: Reader, run_id: str) -> Sequence[StepRow]:
    return reader.all(StepRow, _STEPS, run_id=run_id)


def lock_free_runs(tx: Transaction, run_ids: Iterable[str]) -> list[RunRow]:
    """Lock and return the runs that nobody else has locked."""
    return tx.all_among(RunRow, _FREE_RUNS, run_ids)


def steps_by_run(reader: Reader, run_ids: Iterable[str]) -> dict[str, list[StepRow]]:
    found = defaultdict(list)
    for step in reader.all_among(StepRow, _STEPS_AMONG, run_ids):
        found[step.run_id].append(step)
    return found


def open_run_ids(reader: Reader, file_id: str) -> list[str]:
    return sorted(reader.values(str, _OPEN_RUNS, file_id=file_id))


def get_run(reader: Reader, org_id: str, run_id: str) -> RunRecord:
    run = reader.first(ShownRun, _SHOWN_RUN, id=run_id)
    if run is None or run.org_id != org_id:
        raise Refusal("run_not_found")
    return RunRecord(run, steps_of(reader, run_id))


def get_run_with_results(reader: Reader, org_id: str, run_id: str) -> RunRecord:
    """Return the run, or raise `file_deleted`: results that are gone must not read as none."""
    found = get_run(reader, org_id, run_id)
    if found.run.file_status == "deleted":
        raise Refusal("file_deleted", "The file was deleted, and this run's results with it.")
    return found


def list_runs(
    reader: Reader, org_id: str, page: PageRequest, filters: Mapping[str, str]
) -> tuple[list[RunRecord], RowPage[ShownRun]]:
    wanted = matching(runs, org_id, filters).join(files).add_columns(_FILE_STATUS)
    found = read_page(reader, ShownRun, wanted, runs.c.id, page)
    query = select(steps).where(steps.c.run_id.in_([run.id for run in found.rows]))
    rows = reader.all(StepRow, query.order_by(steps.c.run_id, steps.c.position))
    by_run = {run_id: list(its) for run_id, its in groupby(rows, lambda step: step.run_id)}
    return [RunRecord(run, by_run[run.id]) for run in found.rows], found
