"""What users do to runs: cancel one, retry one, or delete the file under them."""

from sqlalchemy import select

from fragline.errors import Refusal
from fragline.spans import Span, merge_spans, touches
from fragline.validation import MAX_SAFE_INTEGER
from scheduler.rules import OPEN
from scheduler.run.late_media import first_stale_ms
from scheduler.run.state import RunState, StepState
from store.access.audit import Actor, record
from store.database import Record, Transaction
from store.database.schema import batches, frames, reviews, runs, steps, tasks
from store.files.model import (
    check_usable,
    empty_file,
    get_file,
    hold_on,
    load_file,
    lock_family,
    lock_file,
)
from store.runs.batches import BATCHES_SIGNAL, lock_batch
from store.runs.history import History
from store.runs.model import RunRecord, get_run, lock_run, open_run_ids
from store.runs.results import tasks_of
from store.runs.tasks import CANCELLATIONS_SIGNAL


def cancel_run(tx: Transaction, org_id: str, run_id: str) -> RunRecord:
    get_run(tx, org_id, run_id)
    if (status := cancel_if_open(tx, run_id)) != "cancelled":
        raise Refusal("run_not_cancellable", f"The run has already ended as {status}.")
    return get_run(tx, org_id, run_id)


def cancel_if_open(tx: Transaction, run_id: str) -> str:
    """Returns its status."""
    if (state := RunState(tx, run_id)).is_open:
        state.cancel()
        state.save()
    return state.status


def delete_file(tx: Transaction, org_id: str, file_id: str, actor: Actor) -> list[Record]:
    """It, and then all that was made from it. A purge goes on to remove their bytes."""
    family = lock_family(tx, get_file(tx, org_id, file_id).id)
    kept = [file for file in family if file.status != "deleted"]
    for file in kept:
        if hold := hold_on(file):
            relation = "from which it was made" if file.id == file_id else "which was made from it"
            held_id = hold["file_id"]
            which = "The file" if held_id == file_id else f"File {held_id}, {relation},"
            raise Refusal("file_held", f"{which} is held. Release the hold first.")
    for file in kept:
        for run_id in open_run_ids(tx, file.id):
            cancel_if_open(tx, run_id)
        empty_file(tx, file)
        cause = {} if file.id == file_id else {"with_file_id": file_id}
        record(tx, org_id, actor, "file.deleted", file.id, **cause)
    return [load_file(tx, file.id) for file in family]


def retry_run(tx: Transaction, org_id: str, run_id: str) -> RunRecord:
    run = get_run(tx, org_id, run_id).run
    file = lock_file(tx, run.file_id)
    if run.batch_id:
        _reopen_batch(tx, lock_batch(tx, run.batch_id))
    state = RunState(tx, run_id)
    has_failed_windows = any(step.now.failed_window_count for step in state.steps.values())
    if state.is_open or not (state.status in ("failed", "cancelled") or has_failed_windows):
        message = f"The run is {state.status}. Only one that failed, was cancelled or ended with "
        raise Refusal("run_not_retryable", message + "failed windows can be retried.")
    check_usable(file)
    changing: dict[str, list[Span]] = {}  # by step, where its output may come out otherwise
    for key, step in state.steps.items():
        stale = [span for need in step.spec.needs for span in changing[need]]
        if (late_ms := first_stale_ms(state, step)) is not None:
            stale.append((late_ms, MAX_SAFE_INTEGER))
        changing[key] = _void(tx, step, stale)
        is_rejected = (
            step.spec.type == "review" and step.now.status == "skipped" and step.now.attempt
        )
        if changing[key] or not (step.now.status == "succeeded" or is_rejected):
            _reopen(tx, step)
    state.change(late_count=file.late_count)
    state.restart()
    state.save()
    tx.emit("runs", file.id, org_id=org_id, run_id=run_id, reason="retried")
    return get_run(tx, org_id, run_id)


def _reopen_batch(tx: Transaction, batch: Record) -> None:
    """One that is still being cancelled stays so."""
    if batch.completed_at_ms is not None:
        tx.update(batches, batch.id, completed_at_ms=None, cancel_requested_at_ms=None)
    tx.wakes.add(BATCHES_SIGNAL)


def abandon_run(tx: Transaction, run_id: str) -> None:
    """Fail a run whose state the scheduler cannot handle, touching as little of it as possible."""
    if (run := lock_run(tx, run_id)).completed_at_ms is not None:
        return
    message = "The run could not be scheduled. The server's log has the cause."
    error = {"code": "internal_error", "message": message, "step_key": None}
    tx.update(runs, run_id, status="failed", error=error, completed_at_ms=tx.now_ms)
    open_steps = steps.update().where(steps.c.run_id == run_id, steps.c.status.in_(OPEN))
    tx.execute(
        open_steps, status="cancelled", completed_at_ms=tx.now_ms, deadline_at_ms=None, outage=None
    )
    open_tasks = tasks.update().where(tasks.c.run_id == run_id, tasks.c.status.in_(OPEN))
    tx.execute(open_tasks, status="cancelled", turn=None, due_ms=None, outcome=None)
    pending = reviews.update().filter_by(run_id=run_id, status="pending")
    tx.execute(pending.values(status="cancelled"))
    tx.wakes.update((BATCHES_SIGNAL, CANCELLATIONS_SIGNAL))
    history = History(tx, run, load_file(tx, run.file_id))
    history.add("pipeline_run.failed", status="failed", error=error)
    history.save()


def _void(tx: Transaction, step: StepState, stale: list[Span]) -> list[Span]:
    """Discard the results that were made from stale spans. Return all that is then done anew."""
    if not (stale or step.now.failed_window_count):
        return []
    stale = merge_spans(stale)
    rows = tasks_of(tx, step.id)
    voided = [row for row in rows if touches((row.start_ms, row.end_ms), stale)]
    tx.update_each(tasks, (((step.id, r.core_start_ms), {"status": "cancelled"}) for r in voided))
    redone = voided + [row for row in rows if row.status == "failed"]
    return merge_spans(stale + [(r.core_start_ms - step.spec.reach_ms, r.end_ms) for r in redone])


def _reopen(tx: Transaction, step: StepState) -> None:
    """Rewind the step to its first window without a result. The scheduler passes over the rest."""
    undone = (tasks.c.step_id == step.id) & (tasks.c.status != "succeeded")
    its_frames = frames.c.core_start_ms.in_(select(tasks.c.core_start_ms).where(undone))
    tx.execute(frames.delete().where(frames.c.step_id == step.id, its_frames))
    first = tx.first(select(tasks).where(undone).order_by(tasks.c.core_start_ms).limit(1))
    tx.execute(
        tasks.update().where(undone).values(attempts_before=tasks.c.attempt),
        status="pending",
        expiry_count=0,
        is_redelivery=False,
        output_bytes=0,
        **dict.fromkeys(("late_count", "fragment_count", "error", "output", "refused_since_ms")),
    )
    now = step.now
    if first:
        now.opened_count, now.opened_ms = first.window_index or 0, first.core_start_ms
    if not step.spec.shape:
        now.opened_count = now.opened_ms = 0
    now.status, now.error, now.failed_window_count = "pending", None, 0
    now.ready_at_ms = now.started_at_ms = now.progress_at_ms = now.completed_at_ms = None
