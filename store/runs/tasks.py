"""A worker's side of a task: claim it, keep its lease, report what came of it.

A worker never finishes a task. It leaves an outcome, fenced by the attempt, and the scheduler
settles that. So a worker locks only task rows, and the first outcome of an attempt wins.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache
from itertools import islice, zip_longest
from typing import Any, NamedTuple, TypeVar

import orjson
from sqlalchemy import ColumnElement, Executable, Select, bindparam, or_, select

from fragline.definitions import Step
from fragline.outputs import Output
from fragline.resources import StepStatus
from fragline.spans import Span
from store.blobs.base import Extent, check_fresh
from store.database import Reader, Row, Transaction, runs_on_loop, select_as
from store.database.base import padded_lists
from store.database.schema import FileRow, frames, runs, steps, tasks
from store.files.model import load_files
from store.runs.pipelines import definition_of_run

T = TypeVar("T")
_Select = Select[*tuple[Any, ...]]

TASKS_SIGNAL = "tasks"
CALLS_SIGNAL = "calls"
CANCELLATIONS_SIGNAL = "cancellations"
DECODERS_QUEUE = ""  # each endpoint and each function has one of its own
FIRST_BACKLOG_POSITION = 1 << 48  # a batch's tasks have turns from here on, so all others go first

_MOST_CLAIMED = 32  # in one transaction
_SPARE_HEADS = 32  # the most that are tried in vain while other workers are taking them


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"
    MAY_RETRY = "may_retry"
    HANDED_BACK = "handed_back"  # no fault of the task's, so it costs no attempt
    UNAVAILABLE = "unavailable"  # its endpoint has an outage, which costs none either


class Lease(NamedTuple):
    step_id: str
    core_start_ms: int
    attempt: int


class Task(NamedTuple):
    lease: Lease
    run_id: str
    step: Step
    start_ms: int
    end_ms: int
    queued: "QueuedTask"

    @property
    def core(self) -> Span:
        return self.lease.core_start_ms, self.end_ms


class Claim(NamedTuple):
    """Tasks of one run on the same span of its file, which share one pass over the media."""

    file: FileRow
    tasks: list[Task]


class Report(NamedTuple):
    outcome: Outcome
    output: Output | None = None
    error: dict[str, str] | None = None
    retry_after_ms: int = 0
    state: str | None = None  # JSON


class FramePlace(NamedTuple):
    t_ms: int
    pts_ms: int
    blob_offset: int  # from the first of its batch
    byte_size: int
    sha256: str


class StoredFrames(NamedTuple):
    extent: Extent
    written_at_ms: int
    places: Sequence[FramePlace]


class QueuedTask(Row):
    """What a claim needs to know of a task, its step and its run."""

    step_id: str
    core_start_ms: int
    window_index: int | None
    start_ms: int
    end_ms: int
    attempt: int
    is_redelivery: bool
    late_count: int | None
    fragment_count: int | None
    queue_position: int | None
    is_ordered: bool
    key: str
    step_status: StepStatus
    step_attempt: int
    run_id: str
    pipeline_id: str
    pipeline_version: int
    file_id: str
    external_id: str | None


class _Head(Row):
    """A task at the front of the queue, which is not locked yet."""

    run_id: str
    core_start_ms: int
    end_ms: int
    step_id: str
    queue_position: int
    type: str
    pipeline_id: str
    pipeline_version: int


IS_LIVE = tasks.c.queue_position.is_not(None) & tasks.c.live_at_ms.is_not(None)


def _heads(where: ColumnElement[bool], *order: str) -> Executable:
    # Cut off before any join. A planner that last saw the queue empty would sort all of it.
    front = (
        select(
            *tasks.c["run_id", "core_start_ms", "end_ms", "step_id", "queue_position", "live_at_ms"]
        )
        .where(where, tasks.c.queue == bindparam("queue"))
        .order_by(*tasks.c[order])
        .limit(bindparam("count"))
        .subquery()
    )
    return (
        select_as(_Head, front, steps, runs)
        .join(steps, steps.c.id == front.c.step_id)
        .join(runs, runs.c.id == steps.c.run_id)
        .order_by(*front.c[order])
    )


_HEADS = _heads(tasks.c.queue_position.is_not(None), "queue_position")
_LIVE_HEADS = _heads(
    IS_LIVE & tasks.c.step_id.not_in(bindparam("busy_step_ids", expanding=True)),
    *("live_at_ms", "core_start_ms"),
)
QUEUED = (
    select_as(
        QueuedTask, tasks, steps, runs, step_status=steps.c.status, step_attempt=steps.c.attempt
    )
    .join(steps, steps.c.id == tasks.c.step_id)
    .join(runs, runs.c.id == steps.c.run_id)
    .with_for_update(of=tasks, skip_locked=True)
)
_QUEUED_ON_SPAN = QUEUED.where(
    tasks.c.queue_position.is_not(None),
    steps.c.run_id == bindparam("run_id"),
    steps.c.type.in_(bindparam("types", expanding=True)),
    (tasks.c.queue + "").in_(bindparam("queues", expanding=True)),
    tasks.c.core_start_ms == bindparam("core_start_ms"),
    tasks.c.end_ms == bindparam("end_ms"),
).order_by(tasks.c.step_id)
IS_ATTEMPT = (
    (tasks.c.step_id == bindparam("of_step"))
    & (tasks.c.core_start_ms == bindparam("at_ms"))
    & (tasks.c.attempt == bindparam("in_attempt"))
)
# A lease that ran out still counts until the attempt is over: its result is as good.
_IS_UNDER_WAY = tasks.c.outcome.is_(None) & (
    (tasks.c.status == "running") | ((tasks.c.status == "ready") & tasks.c.is_redelivery)
)
_IS_HELD = IS_ATTEMPT & _IS_UNDER_WAY
_ATTEMPTS = select(tasks.c.step_id, tasks.c.core_start_ms, tasks.c.attempt, _IS_UNDER_WAY)
_UPDATE_HELD = tasks.update().where(_IS_HELD)
_LOCK_HELD = select(tasks.c.attempt).where(_IS_HELD).with_for_update()


@runs_on_loop
def claim(
    tx: Transaction,
    lease_ms: int,
    sharing_types: Sequence[str],
    count: int,
    busy_step_ids: Sequence[str] | None = None,
    queues: Sequence[str] = (DECODERS_QUEUE,),
) -> list[Claim]:
    """Claim up to `count`, from each queue in turn.

    With `busy_step_ids`, claim only live windows of other steps.
    """
    count = min(count, _MOST_CLAIMED)
    wanted: dict[str, Any] = {"count": count + _SPARE_HEADS}
    if busy_step_ids is not None:
        wanted["busy_step_ids"] = busy_step_ids
    statement = _HEADS if busy_step_ids is None else _LIVE_HEADS
    fronts = [tx.all(_Head, statement, queue=queue, **wanted) for queue in queues]
    heads = [head for turn in zip_longest(*fronts) for head in turn if head]
    heads.sort(key=lambda head: head.queue_position >= FIRST_BACKLOG_POSITION)
    groups = _lock_next(tx, heads, sharing_types, queues, count)
    files = load_files(tx, {rows[0].file_id for rows in groups})
    claims, starting = [], []
    for rows in groups:
        file = files[rows[0].file_id]
        specs = _specs_of(tx, rows[0])
        held = [Task(lease_of(r), r.run_id, specs[r.key], r.start_ms, r.end_ms, r) for r in rows]
        claims.append(Claim(file, held))
        starting += [(row, file) for row in rows]
    start(tx, starting, lease_ms)
    return claims


def lease_of(queued: QueuedTask) -> Lease:
    return Lease(queued.step_id, queued.core_start_ms, queued.attempt + (not queued.is_redelivery))


def start(
    tx: Transaction, starting: Sequence[tuple[QueuedTask, FileRow]], lease_ms: int, **columns: Any
) -> None:
    """Start queued tasks that the caller has locked. Each comes with its file."""
    running = {
        "status": "running",
        "queue_position": None,
        "due_ms": tx.now_ms + lease_ms,
        **columns,
    }
    changes, news = [], {}
    for row, file in starting:
        own = {
            "attempt": lease_of(row).attempt,
            "late_count": file.late_count if row.late_count is None else row.late_count,
            "fragment_count": (
                file.fragment_count if row.fragment_count is None else row.fragment_count
            ),
        }
        changes.append(((row.step_id, row.core_start_ms), running | own))
        if row.step_status != "running" or row.step_attempt <= row.attempt:  # what its step shows
            news[row.run_id] = file
    tx.update_each(tasks, changes)
    _emit_run_events(tx, news.items(), "task_started")


def _emit_run_events(
    tx: Transaction, with_files: Iterable[tuple[str, FileRow]], reason: str
) -> None:
    about = (
        {"file_id": file.id, "org_id": file.org_id, "run_id": run_id, "reason": reason}
        for run_id, file in with_files
    )
    tx.emit_each("runs", about)


def _specs_of(reader: Reader, task: QueuedTask | _Head) -> Mapping[str, Step]:
    return definition_of_run(reader, task.run_id, task.pipeline_id, task.pipeline_version).steps


def _lock_next(
    tx: Transaction,
    queued: Sequence[_Head],
    sharing_types: Sequence[str],
    queues: Sequence[str],
    count: int,
) -> list[Sequence[QueuedTask]]:
    # Workers that are woken together must not split the tasks that could share one pass.

    def may_share(head: _Head) -> bool:
        types = [spec.type for spec in _specs_of(tx, head).values() if spec.type in sharing_types]
        return head.type in types and len(types) > 1

    heads: dict[tuple[str, int, int, str], _Head] = {}  # a shared span is one, with no step's id
    for head in queued:
        step_id = "" if may_share(head) else head.step_id
        heads[head.run_id, head.core_start_ms, head.end_ms, step_id] = head
    found, untried = list[Sequence[QueuedTask]](), iter(heads)
    while places := list(islice(untried, count - len(found))):
        alone = _lock_alone(tx, [heads[place] for place in places if place[-1]])
        for run_id, core_start_ms, end_ms, step_id in places:
            span = {"run_id": run_id, "core_start_ms": core_start_ms, "end_ms": end_ms}
            if row := alone.get((step_id, core_start_ms)):
                found.append([row])
            elif not step_id and tx.try_lock(f"claim {run_id} {core_start_ms} {end_ms} "):
                found += filter(
                    None,
                    [
                        tx.all(
                            QueuedTask, _QUEUED_ON_SPAN, **span, types=sharing_types, queues=queues
                        )
                    ],
                )
    return found


def _lock_alone(tx: Transaction, heads: Sequence[_Head]) -> dict[tuple[str, int], QueuedTask]:
    """Lock those that are still queued, by their keys and in one round trip."""
    rows = with_keys(tx, QueuedTask, QUEUED, [(head.step_id, head.core_start_ms) for head in heads])
    return {(row.step_id, row.core_start_ms): row for row in rows if row.queue_position is not None}


def with_keys(
    reader: Reader, row: type[T], statement: _Select, keys: Iterable[tuple[str, int]]
) -> list[T]:
    """Return a statement's rows for the tasks with these keys, in their order."""
    found: list[T] = []
    for some in padded_lists(sorted(keys)):
        named: dict[str, object] = {f"step_{n}": key[0] for n, key in enumerate(some)}
        named |= {f"at_{n}": key[1] for n, key in enumerate(some)}
        found += reader.all(row, _with_keys(statement, len(some)), **named)
    return found


@cache
def _with_keys(statement: _Select, count: int) -> Executable:
    # It has no other condition, which could tempt a planner away from the primary key.
    each = (
        (tasks.c.step_id == bindparam(f"step_{n}"))
        & (tasks.c.core_start_ms == bindparam(f"at_{n}"))
        for n in range(count)
    )
    return statement.where(or_(*each)).order_by(*tasks.primary_key)


def fence(lease: Lease) -> dict[str, Any]:
    return {"of_step": lease.step_id, "at_ms": lease.core_start_ms, "in_attempt": lease.attempt}


def renew(tx: Transaction, leases: Sequence[Lease], lease_ms: int) -> set[Lease]:
    """Renew leases, and return those that are still held."""
    renewed = {"status": "running", "queue_position": None, "due_ms": tx.now_ms + lease_ms}
    in_order = sorted(leases)  # as the scheduler locks them
    return {lease for lease in in_order if tx.execute(_UPDATE_HELD, **fence(lease), **renewed)}


def still_held(reader: Reader, leases: Sequence[Lease]) -> set[Lease]:
    found = with_keys(reader, tuple[str, int, int, bool], _ATTEMPTS, (it[:2] for it in leases))
    return {Lease(*it[:3]) for it in found if it[3]} & set(leases)


def hold(tx: Transaction, lease: Lease) -> bool:
    """Return whether the attempt goes on. If so, it does until this transaction ends."""
    return tx.exists(_LOCK_HELD, **fence(lease))


def add_frames(tx: Transaction, lease: Lease, stored: StoredFrames) -> bool:
    """Store frames, which show once the task succeeds. An earlier attempt's are the same."""
    if not hold(tx, lease):
        return False
    check_fresh(tx.now_ms, stored.written_at_ms)
    key, offset, _ = stored.extent
    owner = {"step_id": lease.step_id, "core_start_ms": lease.core_start_ms, "blob_key": key}
    rows = [owner | it._asdict() | {"blob_offset": offset + it.blob_offset} for it in stored.places]
    tx.insert_missing(frames, rows)
    return True


def reported(tx: Transaction, report: Report) -> dict[str, Any]:
    """Return the columns of a task that has this outcome."""
    outcome, output, error, retry_after_ms, state = report
    return {
        "status": "running",
        "queue_position": None,
        # An event brings the scheduler at once. Should it be lost, this does so a moment later.
        "due_ms": tx.now_ms + 1000,
        "outcome": outcome.value,
        "output": output,
        "output_bytes": len(orjson.dumps(output)) if output else 0,
        "annotation_count": len(output["annotations"]) if output else 0,
        "state": state,
        "error": {**error, "retry_after_ms": retry_after_ms} if error and retry_after_ms else error,
    }


@runs_on_loop
def report(tx: Transaction, ended: Sequence[tuple[Claim, Sequence[Report]]]) -> None:
    """Record what came of claims. Each comes with a report for each of its tasks."""
    by_lease = {
        task.lease: each
        for claimed, reports in ended
        for task, each in zip(claimed.tasks, reports, strict=True)
    }
    in_order = sorted(by_lease)  # as the scheduler locks them
    tx.execute_each(_UPDATE_HELD, [fence(n) | reported(tx, by_lease[n]) for n in in_order])
    files = {claimed.tasks[0].run_id: claimed.file for claimed, _ in ended}
    _emit_run_events(tx, files.items(), "task_reported")
