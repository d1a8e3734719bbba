"""Acts on what workers reported, on leases that ran out, and on retries that are due."""

import random
from typing import Any

from sqlalchemy import bindparam, select

from scheduler.queue import TaskQueue
from scheduler.rules import EXPIRIES_PER_ATTEMPT, retry_delay_ms
from scheduler.state import Error, RunState, StepState
from store.database import Record
from store.tables import tasks
from store.tasks import Outcome

_WATCHED = (
    select(*(column for column in tasks.c if column.name != "output"))
    .where(tasks.c.run_id == bindparam("run_id"), tasks.c.due_ms.is_not(None))
    .where((tasks.c.status == "running") | (tasks.c.due_ms <= bindparam("now_ms")))
    .order_by(tasks.c.step_id, tasks.c.core_start_ms)  # as workers lock them
    .with_for_update()
)
_LEASE_EXPIRED = {
    "code": "lease_expired",
    "message": f"The worker went silent {EXPIRIES_PER_ATTEMPT} times during one attempt.",
}


def settle(state: RunState, queue: TaskQueue, retry_base_ms: int) -> None:
    by_id = {step.id: step for step in state.steps.values()}
    watched = state.tx.all(_WATCHED, run_id=state.run.id, now_ms=state.tx.now_ms)
    # Successes go first, so that a failure which ends the run cancels no finished work.
    for task in sorted(watched, key=lambda t: (t.outcome != Outcome.SUCCEEDED, t.core_start_ms)):
        step = by_id[task.step_id]
        if not state.is_open:
            return
        if task.status == "ready":
            queue.add(step, task.core_start_ms)
            continue
        state.start_step(step, task.attempt)
        if task.outcome and task.late_count < state.checked_late_count:
            # Its claim may have committed only after those spans were checked.
            state.change(late_count=task.late_count)
        if task.outcome or task.due_ms <= state.tx.now_ms:
            _settle_task(state, queue, step, task, retry_base_ms)


def _settle_task(
    state: RunState, queue: TaskQueue, step: StepState, task: Record, retry_base_ms: int
) -> None:
    def change(**columns: Any) -> None:
        settled = {"outcome": None, "due_ms": None, "is_redelivery": False, "expiry_count": 0}
        state.tx.update(tasks, task.step_id, task.core_start_ms, **settled | columns)

    expiry_count = task.expiry_count + (task.outcome is None)
    failure_count = task.attempt - task.attempts_before
    error: Error = task.error if task.outcome else _LEASE_EXPIRED
    if task.outcome == Outcome.SUCCEEDED:
        change(status="succeeded")
        state.end_task(step, task, "succeeded", task.attempt)
    elif task.outcome in (None, Outcome.HANDED_BACK) and expiry_count < EXPIRIES_PER_ATTEMPT:
        change(status="ready", is_redelivery=True, expiry_count=expiry_count)
        queue.add(step, task.core_start_ms)
    elif task.outcome != Outcome.FAILED and failure_count < step.spec.traits.attempts:
        delay_ms = retry_delay_ms(retry_base_ms, failure_count, random.random())
        change(status="ready", due_ms=state.tx.now_ms + delay_ms, error=error)
        state.tell_of_retry(step, task, error, delay_ms)
    else:
        change(status="failed", error=error)
        state.end_task(step, task, "failed", task.attempt, error)
        if not step.spec.continues_on_window_error:
            state.fail(error["code"], error["message"], step)
