"""Acts on what workers reported, on leases and waits that ran out, and on retries that are due."""

import random
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from sqlalchemy import bindparam

from fragline.resources import Failure, StepStatus
from scheduler.rules.retries import EXPIRIES_PER_ATTEMPT, retry_delay_ms
from scheduler.run.findings import (
    ANNOTATIONS_ON_LOOP,
    ANNOTATIONS_PER_TRANSACTION,
    annotation_count,
)
from scheduler.run.queue import TaskQueue
from scheduler.run.reviews import expire_review
from scheduler.run.state import RunState, StepState
from store.database import Transaction, present
from store.database.base import IDS
from store.database.schema import TaskError, TaskRow, tasks
from store.monitoring.notes import note_attempt
from store.paging import count_fitting
from store.runs.memory import forget_earlier
from store.runs.outages import refusal_delay_ms
from store.runs.results import TASKS
from store.runs.tasks import Outcome, Report, reported
from store.states import TASK

_WATCHED = (
    TASKS.where(tasks.c.run_id.in_(IDS), tasks.c.due_ms.is_not(None))
    .where((tasks.c.status == "running") | (tasks.c.due_ms <= bindparam("now_ms")))
    .order_by(tasks.c.step_id, tasks.c.core_start_ms)  # as workers lock them
    .with_for_update()
)
_SETTLED = {"outcome": None, "due_ms": None, "is_redelivery": False, "expiry_count": 0}
_OF_EVERY_WINDOW = ("endpoint_not_found", "endpoint_not_allowed", "secret_unreadable")
_LEASE_EXPIRED: TaskError = {
    "code": "lease_expired",
    "message": f"The worker went silent {EXPIRIES_PER_ATTEMPT} times during one attempt.",
}
_CALLBACK_MISSED = {
    "code": "callback_timeout",
    "message": "The endpoint accepted the work, and sent no result or heartbeat by its deadline.",
}


def lock_watched(tx: Transaction, run_ids: Iterable[str]) -> dict[str, list[TaskRow]]:
    """Lock and return, by run, the tasks that `settle` must look at."""
    found = defaultdict(list)
    for task in tx.all_among(TaskRow, _WATCHED, run_ids, now_ms=tx.now_ms):
        found[task.run_id].append(task)
    return found


def settle(
    state: RunState, watched: list[TaskRow], queue: TaskQueue, retry_base_ms: int, is_on_loop: bool
) -> bool:
    """Settle tasks, and return whether some are left, as their findings would take too long."""
    by_id = {step.id: step for step in state.steps.values()}
    reported_count = len(succeeded := [*filter(_is_reported_success, watched)])
    room = ANNOTATIONS_ON_LOOP if is_on_loop else ANNOTATIONS_PER_TRANSACTION
    fitting_count = max(not is_on_loop, count_fitting(map(annotation_count, succeeded), room))
    if has_more := fitting_count < reported_count:
        watched = succeeded[:fitting_count]
    # Successes go first, so that a failure which ends the run cancels no finished work.
    # Writing them together records 5% more windows a second.
    successes = filter(_is_reported_success, watched)
    done = _SETTLED | {"status": "succeeded"}
    state.tx.update_each(tasks, (((t.step_id, t.core_start_ms), done) for t in successes))
    for task in sorted(watched, key=lambda t: (t.outcome != Outcome.SUCCEEDED, t.core_start_ms)):
        step = by_id[task.step_id]
        if not state.is_open:
            break
        if task.status == "ready":
            queue.add(step, task.core_start_ms, is_new=False)
            continue
        state.start_step(step, task.attempt)
        is_written = _is_reported_success(task)
        if task.status == "waiting_review":
            task = _with_report(state, task, expire_review(state, step))
        elif task.status == "waiting_external":
            task = _with_report(state, task, Report(Outcome.MAY_RETRY, error=_CALLBACK_MISSED))
        has_read = task.outcome and task.late_count is not None
        if has_read and present(task.late_count) < state.checked_late_count:
            # Its claim may have committed only after those spans were checked.
            state.change(late_count=task.late_count)
        if task.outcome or present(task.due_ms) <= state.tx.now_ms:
            _settle_task(state, queue, step, task, retry_base_ms, is_written)
    return has_more


def _is_reported_success(task: TaskRow) -> bool:
    return bool(task.status == "running" and task.outcome == Outcome.SUCCEEDED)


def _with_report(state: RunState, task: TaskRow, report: Report) -> TaskRow:
    state.tx.update(tasks, task.step_id, task.core_start_ms, **reported(state.tx, report))
    its_own = {"step_id": task.step_id, "core_start_ms": task.core_start_ms}
    return state.tx.one(TaskRow, TASKS.filter_by(**its_own))


def _settle_task(
    state: RunState,
    queue: TaskQueue,
    step: StepState,
    task: TaskRow,
    retry_base_ms: int,
    is_written: bool,
) -> None:
    def change(status: StepStatus, **columns: Any) -> None:
        columns["status"] = TASK.check(task.status, status)
        state.tx.update(tasks, task.step_id, task.core_start_ms, **_SETTLED | columns)

    def note(outcome: str, code: str | None = None) -> None:
        place = {"step_key": step.spec.key, "window": task.window_index, "attempt": task.attempt}
        about = (step.spec.type, outcome, code, task.queue, state.ids | place)
        state.tx.on_commit.append(partial(note_attempt, *about))

    expiry_count = task.expiry_count + (task.outcome is None)
    failure_count = task.attempt - task.attempts_before
    told = task.error if task.outcome and task.error else _LEASE_EXPIRED
    error = Failure(code=told["code"], message=told["message"])
    retry_after_ms = told.get("retry_after_ms", 0)
    if task.outcome in (Outcome.SUCCEEDED, Outcome.SKIPPED):
        status: StepStatus = "succeeded" if task.outcome == Outcome.SUCCEEDED else "skipped"
        if not is_written:
            change(status)
        if annotation_count(task):
            step.found_cores_ms.append(task.core_start_ms)
        if task.annotation_count is None:  # reported before the upgrade, and now indexed here
            state.tx.update(tasks, task.step_id, task.core_start_ms, annotation_count=0)
        if task.is_ordered:
            forget_earlier(state.tx, task.step_id, task.core_start_ms)
        note(status)
        state.end_task(step, task, status, task.attempt)
    elif task.outcome == Outcome.UNAVAILABLE:
        due_ms = state.tx.now_ms + refusal_delay_ms(
            state.tx.now_ms - present(task.refused_since_ms)
        )
        again = {"is_redelivery": True, "expiry_count": task.expiry_count}
        change(status="ready", due_ms=due_ms, error=error, **again)
        note("put_off", error["code"])
    elif task.outcome in (None, Outcome.HANDED_BACK) and expiry_count < EXPIRIES_PER_ATTEMPT:
        change(status="ready", is_redelivery=True, expiry_count=expiry_count)
        note("redelivered")
        queue.add(step, task.core_start_ms, is_new=False)
    elif task.outcome != Outcome.FAILED and failure_count < step.spec.traits.attempts:
        delay_ms = max(
            retry_delay_ms(retry_base_ms, failure_count, random.random()), retry_after_ms
        )
        change(status="ready", due_ms=state.tx.now_ms + delay_ms, error=error)
        note("retried", error["code"])
        state.record_retry_event(step, task, error, delay_ms)
    else:
        change(status="failed", error=error)
        note("failed", error["code"])
        state.end_task(step, task, "failed", task.attempt, error)
        if not step.spec.continues_on_window_error or error["code"] in _OF_EVERY_WINDOW:
            state.fail_window(error["code"], error["message"], step)
