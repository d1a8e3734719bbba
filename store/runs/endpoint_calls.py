"""A worker's side of an endpoint's task, and the callbacks that may end it.

A request in flight holds a slot, which is a leased row of its own. So both limits on concurrency
hold across processes, even when a callback ends the task before its request is answered.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import bindparam, exists, func, select

from fragline.definitions import Definition, Step
from fragline.errors import Refusal
from store.database import Reader, Transaction, present, runs_on_loop, select_as
from store.database.base import IDS, padded_lists
from store.database.schema import (
    CallRow,
    EndpointRow,
    FileRow,
    TaskRow,
    calls,
    endpoints,
    runs,
    tasks,
)
from store.files.model import load_files
from store.ids import new_id
from store.runs import outages
from store.runs import tasks as task_rows
from store.runs.pipelines import definition_of_run
from store.runs.tasks import (
    CALLS_SIGNAL,
    FIRST_BACKLOG_POSITION,
    IS_ATTEMPT,
    IS_LIVE,
    Lease,
    Outcome,
    QueuedTask,
    Report,
    fence,
)

MOST_CLAIMED = 128  # in one transaction
_LIVE_MS = 30_000  # for which a backlog leaves room after a run that is in no batch has called


class CalledTask(TaskRow):
    org_id: str
    file_id: str
    callback_timeout_ms: int


_IS_QUEUED = tasks.c.queue_position.is_not(None)
_IS_UNEXPIRED = calls.c.expires_at_ms > bindparam("now_ms")
_BUSY_COUNT = select(func.count()).where(calls.c.endpoint_id == endpoints.c.id, _IS_UNEXPIRED)
_WANTED = (
    select(endpoints)
    .where(exists().where(tasks.c.queue == endpoints.c.id, _IS_QUEUED))
    .where(_BUSY_COUNT.scalar_subquery() < endpoints.c.max_concurrency)
    .order_by(endpoints.c.id)
    .with_for_update(of=endpoints, key_share=True)
)
_SLOTS = select(calls).where(calls.c.endpoint_id == bindparam("endpoint_id"))
_CLAIMABLE = (
    task_rows.QUEUED.where(tasks.c.queue == bindparam("queue"))
    .where(tasks.c.step_id.not_in(bindparam("full_step_ids", expanding=True)))
    .limit(bindparam("count"))
)
_QUEUED = _CLAIMABLE.where(
    _IS_QUEUED, tasks.c.queue_position < bindparam("below_position")
).order_by(tasks.c.queue_position)
_NEWEST = _CLAIMABLE.where(IS_LIVE).order_by(
    tasks.c.live_at_ms.desc(), tasks.c.core_start_ms.desc()
)
_IS_TASK = (tasks.c.step_id == bindparam("of_step")) & (tasks.c.core_start_ms == bindparam("at_ms"))
_TASKS = (
    select_as(CalledTask, tasks, runs, endpoints)
    .join(runs, runs.c.id == tasks.c.run_id)
    .join(endpoints, endpoints.c.id == tasks.c.queue)
)
_TASK = _TASKS.where(_IS_TASK)
_LOCKED_TASKS = _TASKS.with_for_update(of=tasks)
_LOCKED_TASK = _TASK.with_for_update(of=tasks)
_IS_WANTED = select(tasks.c.attempt).where(
    IS_ATTEMPT, tasks.c.status != "cancelled", tasks.c.attempt > tasks.c.attempts_before
)
_THESE = calls.c.id.in_(IDS)
_DELETE = calls.delete().where(_THESE)
_RENEW = calls.update().where(_THESE, _IS_UNEXPIRED).returning(calls.c.id)


class EndpointCall(NamedTuple):
    slot_id: str
    lease: Lease
    task: QueuedTask
    definition: Definition
    file: FileRow
    endpoint: EndpointRow
    sent_at_ms: int

    @property
    def step(self) -> Step:
        return self.definition.steps[self.task.key]

    @property
    def is_backlog(self) -> bool:
        return bool(present(self.task.queue_position) >= FIRST_BACKLOG_POSITION)


class EndedCall(NamedTuple):
    call: EndpointCall
    report: Report | None  # none if the service has accepted the work, and will call back

    @property
    def task_key(self) -> tuple[str, int]:
        return self.call.lease[:2]


def backlog_limit(slot_count: int) -> int:
    """Return how many slots batches may take while live runs need some."""
    return max(1, slot_count * 7 // 8)


@runs_on_loop
def claim(tx: Transaction, room: int, backlog_room: int, lease_ms: int) -> list[EndpointCall]:
    wanted, claimed = tx.all(EndpointRow, _WANTED, now_ms=tx.now_ms), list[EndpointCall]()
    slots = {endpoint.id: _slots_of(tx, endpoint) for endpoint in wanted}
    # The least busy first, so that a slow one does not get all of a worker's room.
    for number, endpoint in enumerate(sorted(wanted, key=lambda each: len(slots[each.id]))):
        left = min(room, MOST_CLAIMED) - len(claimed)
        share = -(-left // (len(wanted) - number))
        backlog_left = backlog_room - sum(call.is_backlog for call in claimed)
        claimed += _claim_for(tx, endpoint, slots[endpoint.id], share, backlog_left, lease_ms)
    return claimed


def _slots_of(tx: Transaction, endpoint: EndpointRow) -> list[CallRow]:
    rows = tx.all(CallRow, _SLOTS, endpoint_id=endpoint.id)
    if expired := [row.id for row in rows if row.expires_at_ms <= tx.now_ms]:
        tx.execute(_DELETE, ids=expired)
    return [row for row in rows if row.expires_at_ms > tx.now_ms]


def _claim_for(
    tx: Transaction,
    endpoint: EndpointRow,
    slots: list[CallRow],
    share: int,
    backlog_share: int,
    lease_ms: int,
) -> list[EndpointCall]:
    room = min(share, endpoint.max_concurrency - len(slots))
    if outages.is_waited_out(endpoint, tx.now_ms) and endpoint.archived_at_ms is None:
        room = min(room, 1) if not slots and present(endpoint.probe_at_ms) <= tx.now_ms else 0
    is_live = tx.now_ms - (endpoint.live_at_ms or 0) < _LIVE_MS
    limit = backlog_limit(endpoint.max_concurrency) if is_live else endpoint.max_concurrency
    backlog_room = min(backlog_share, limit - sum(slot.is_backlog for slot in slots))
    counts = Counter(slot.step_id for slot in slots)
    full = {slot.step_id for slot in slots if counts[slot.step_id] >= slot.step_limit}
    claimed: list[EndpointCall] = []
    is_newest_first = endpoint.is_catching_up
    while len(claimed) < room:
        count, first = room - len(claimed), len(claimed)
        wanted = {"queue": endpoint.id, "full_step_ids": sorted(full), "count": count}
        if is_newest_first:
            rows = tx.all(QueuedTask, _NEWEST, **wanted)
        else:
            below_position = (
                2 * FIRST_BACKLOG_POSITION if backlog_room > 0 else FIRST_BACKLOG_POSITION
            )
            rows = tx.all(QueuedTask, _QUEUED, **wanted, below_position=below_position)
        files = load_files(tx, {row.file_id for row in rows})
        for row in rows:
            is_backlog = present(row.queue_position) >= FIRST_BACKLOG_POSITION
            if row.step_id not in full and (backlog_room > 0 or not is_backlog):
                claimed.append(call := _call_of(tx, endpoint, row, files[row.file_id]))
                backlog_room -= is_backlog
                counts[row.step_id] += 1
                full |= {row.step_id} if counts[row.step_id] >= _step_limit(call) else set()
        _start(tx, endpoint, claimed[first:], lease_ms)
        if len(rows) < count and not is_newest_first:
            break
        is_newest_first &= len(rows) == count
    if endpoint.is_catching_up and not (is_newest_first or full or endpoint.outage):
        tx.update(endpoints, endpoint.id, is_catching_up=False)
    is_due = tx.now_ms - (endpoint.live_at_ms or 0) > _LIVE_MS // 3
    if is_due and not all(call.is_backlog for call in claimed):
        tx.update(endpoints, endpoint.id, live_at_ms=tx.now_ms)
    return claimed


def _step_limit(call: EndpointCall) -> int:
    return int(call.step.options["max_concurrency"])


def _call_of(
    tx: Transaction, endpoint: EndpointRow, row: QueuedTask, file: FileRow
) -> EndpointCall:
    definition = definition_of_run(tx, row.run_id, row.pipeline_id, row.pipeline_version)
    return EndpointCall(
        new_id(), task_rows.lease_of(row), row, definition, file, endpoint, tx.now_ms
    )


def _start(
    tx: Transaction, endpoint: EndpointRow, claimed: Sequence[EndpointCall], lease_ms: int
) -> None:
    starting = [(call.task, call.file) for call in claimed]
    task_rows.start(tx, starting, lease_ms, deadline_ms=tx.now_ms + endpoint.callback_timeout_ms)
    slots = [
        {"id": call.slot_id, "endpoint_id": endpoint.id, "step_id": call.task.step_id}
        | {"step_limit": _step_limit(call), "is_backlog": call.is_backlog}
        | {"expires_at_ms": tx.now_ms + lease_ms}
        for call in claimed
    ]
    tx.insert(calls, slots)


def renew(tx: Transaction, held: Sequence[EndpointCall], lease_ms: int) -> set[str]:
    """Renew slots and their tasks' leases, and return the slots whose requests should go on."""
    ids, until_ms = [call.slot_id for call in held], tx.now_ms + lease_ms
    kept = set(tx.values(str, _RENEW, ids=ids, now_ms=tx.now_ms, expires_at_ms=until_ms))
    task_rows.renew(tx, [call.lease for call in held if call.slot_id in kept], lease_ms)
    return kept & still_wanted(tx, held)


def still_wanted(reader: Reader, held: Sequence[EndpointCall]) -> set[str]:
    return {call.slot_id for call in held if reader.exists(_IS_WANTED, **fence(call.lease))}


@runs_on_loop
def finish(tx: Transaction, ended: Sequence[EndedCall]) -> None:
    """End requests, each of another task."""
    since_ms = {
        call.slot_id: _note_outage(tx, call, report)
        for call, report in sorted(ended, key=lambda each: each.call.endpoint.id)
    }
    for ids in padded_lists(sorted(since_ms)):
        tx.execute(_DELETE, ids=ids)
    tx.wakes.add(CALLS_SIGNAL)
    by_key = {each.task_key: each for each in ended}
    with tx.gathering():
        for task in task_rows.with_keys(tx, CalledTask, _LOCKED_TASKS, by_key):
            call, report = by_key[task.step_id, task.core_start_ms]
            if _is_open(task, call.lease):
                _end(tx, task, report, since_ms[call.slot_id])


def _note_outage(tx: Transaction, call: EndpointCall, report: Report | None) -> int:
    """Begin or end the endpoint's outage, and return since when it has refused."""
    outcome = report.outcome if report else None
    if report and report.error and outcome is Outcome.UNAVAILABLE:
        return outages.note_refusal(tx, call.endpoint, report.error, report.retry_after_ms)
    if call.endpoint.outage and outcome is not Outcome.HANDED_BACK:
        outages.end_outage(tx, call.endpoint.id)
    return tx.now_ms


def _end(tx: Transaction, task: CalledTask, report: Report | None, since_ms: int) -> None:
    if report is None:
        _change(tx, task, "task_waiting", status="waiting_external", due_ms=task.deadline_ms)
    elif report.outcome is Outcome.UNAVAILABLE:
        refused_since_ms = task.refused_since_ms or tx.now_ms
        if tx.now_ms - min(since_ms, refused_since_ms) >= outages.LONGEST_OUTAGE_MS:
            report = report._replace(outcome=Outcome.MAY_RETRY)
        _record(tx, task, report, refused_since_ms=refused_since_ms)
    elif report.outcome is not Outcome.HANDED_BACK or task.status == "running":
        _record(tx, task, report)


def task_of(reader: Reader, lease: Lease) -> CalledTask:
    task = reader.first(CalledTask, _TASK, **fence(lease))
    if task is None:
        raise Refusal("step_not_waiting")
    return task


@runs_on_loop
def call_back(tx: Transaction, lease: Lease, report: Report | None) -> int | None:
    """Take a callback. With no report it is a heartbeat, and this returns the new deadline."""
    task = tx.first(CalledTask, _LOCKED_TASK, **fence(lease))
    if task and report and task.receipt == _receipt(lease.attempt, report):
        return None
    is_late = task and task.status == "waiting_external" and present(task.deadline_ms) <= tx.now_ms
    if task is None or is_late or not _is_open(task, lease):
        raise Refusal("step_not_waiting")
    if report:
        _record(tx, task, report)
        return None
    deadline_ms: int = tx.now_ms + task.callback_timeout_ms
    tx.update(tasks, task.step_id, task.core_start_ms, deadline_ms=deadline_ms)
    if task.status == "waiting_external":
        _change(tx, task, "task_waiting", due_ms=deadline_ms)
    return deadline_ms


def _is_open(task: CalledTask, lease: Lease) -> bool:
    # An attempt that is about to be delivered again can still be ended by the first delivery.
    is_under_way = task.status in ("running", "waiting_external") or (
        task.status == "ready" and task.is_redelivery
    )
    is_unanswered = task.outcome in (None, Outcome.HANDED_BACK, Outcome.UNAVAILABLE)
    return bool(task.attempt == lease.attempt and is_under_way and is_unanswered)


def _receipt(attempt: int, report: Report) -> str:
    said = report[:-1] if report.state is None else report  # as stored receipts were made
    told = orjson.dumps([attempt, *said], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(told).hexdigest()


def _record(tx: Transaction, task: CalledTask, report: Report, **columns: Any) -> None:
    columns |= task_rows.reported(tx, report) | {"receipt": _receipt(task.attempt, report)}
    _change(tx, task, "task_reported", **columns)


def _change(tx: Transaction, task: CalledTask, reason: str, **columns: Any) -> None:
    unqueued: dict[str, Any] = {"queue_position": None, "outcome": None}
    tx.update(tasks, task.step_id, task.core_start_ms, **unqueued | columns)
    tx.emit("runs", task.file_id, org_id=task.org_id, run_id=task.run_id, reason=reason)
