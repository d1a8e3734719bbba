"""Reopens a run that has ended, so that what failed or is out of date is done again."""

from collections.abc import Sequence

from sqlalchemy import select

from fragline.errors import Refusal
from fragline.spans import Span, merge_spans, touches
from fragline.validation import MAX_SAFE_INTEGER
from scheduler.run.late_media import first_stale_ms
from scheduler.run.state import RunState, StepState
from store.database import Transaction
from store.database.schema import BatchRow, TaskRow, batches, frames, tasks
from store.files.model import check_usable, lock_file
from store.findings import index
from store.runs.batches import BATCHES_SIGNAL, lock_batch
from store.runs.memory import last_kept_ms
from store.runs.model import RunRecord, get_run
from store.runs.results import TASKS, tasks_of


def retry_run(tx: Transaction, org_id: str, run_id: str) -> RunRecord:
    run = get_run(tx, org_id, run_id).run
    file = lock_file(tx, run.file_id)
    if run.batch_id:
        _reopen_batch(tx, lock_batch(tx, run.batch_id))
    state = RunState.locked(tx, run_id)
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
        changing[key] = _void(tx, file.id, step, stale)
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


def _reopen_batch(tx: Transaction, batch: BatchRow) -> None:
    # One that is still being cancelled stays so.
    if batch.completed_at_ms is not None:
        tx.update(batches, batch.id, completed_at_ms=None, cancel_requested_at_ms=None)
    tx.wakes.add(BATCHES_SIGNAL)


def _void(tx: Transaction, file_id: str, step: StepState, stale: list[Span]) -> list[Span]:
    """Discard the results that were made from stale spans. Return all that is then done anew."""
    if not (stale or step.now.failed_window_count):
        return []
    stale, rows = merge_spans(stale), tasks_of(tx, step.id)
    if step.spec.is_ordered:
        stale = merge_spans(stale + _after_first_change(tx, rows, stale))
    voided = [row for row in rows if touches((row.start_ms, row.end_ms), stale)]
    reach_ms = step.spec.reach_ms
    index.discard(
        tx,
        file_id,
        step.id,
        [
            (
                r.core_start_ms,
                (r.start_ms - reach_ms, r.end_ms if step.spec.shape else MAX_SAFE_INTEGER),
            )
            for r in voided
        ],
    )
    if voided and step.spec.type == "review":
        index.undo_corrections(tx, file_id, step.id)
    tx.update_each(tasks, (((step.id, r.core_start_ms), {"status": "cancelled"}) for r in voided))
    redone = voided + [row for row in rows if row.status == "failed"]
    return merge_spans(stale + [(r.core_start_ms - step.spec.reach_ms, r.end_ms) for r in redone])


def _after_first_change(tx: Transaction, rows: Sequence[TaskRow], stale: list[Span]) -> list[Span]:
    """Return what an ordered step does anew: all after the last kept state that still holds."""
    changing = (r for r in rows if r.status == "failed" or touches((r.start_ms, r.end_ms), stale))
    if (first := next(changing, None)) is None:
        return []
    latest_ms = last_kept_ms(tx, first.step_id)
    if first.status != "failed" and latest_ms is not None and latest_ms >= first.core_start_ms:
        kept_ms = last_kept_ms(tx, first.step_id, first.core_start_ms)
        first = next(row for row in rows if kept_ms is None or row.core_start_ms > kept_ms)
    return [(first.core_start_ms, MAX_SAFE_INTEGER)]


def _reopen(tx: Transaction, step: StepState) -> None:
    """Rewind the step to its first window without a result. The scheduler passes over the rest."""
    undone = (tasks.c.step_id == step.id) & (tasks.c.status != "succeeded")
    its_frames = frames.c.core_start_ms.in_(select(tasks.c.core_start_ms).where(undone))
    tx.execute(frames.delete().where(frames.c.step_id == step.id, its_frames))
    first = tx.first(TaskRow, TASKS.where(undone).order_by(tasks.c.core_start_ms).limit(1))
    tx.execute(
        tasks.update().where(undone).values(attempts_before=tasks.c.attempt),
        status="pending",
        expiry_count=0,
        is_redelivery=False,
        output_bytes=0,
        **dict.fromkeys(
            ("late_count", "fragment_count", "error", "output", "state", "refused_since_ms")
        ),
    )
    now = step.now
    if first:
        now.opened_count, now.opened_ms = first.window_index or 0, first.core_start_ms
    if not step.spec.shape:
        now.opened_count = now.opened_ms = 0
    step.become("pending")
    now.error, now.failed_window_count = None, 0
    now.ready_at_ms = now.started_at_ms = now.progress_at_ms = now.completed_at_ms = None
