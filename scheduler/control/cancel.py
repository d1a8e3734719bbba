"""Ends a run from outside: a user cancels it, or the scheduler gives it up."""

from fragline.errors import Refusal
from scheduler.run.advance import save_runs
from scheduler.run.state import RunState
from store.database import Transaction
from store.database.schema import reviews, runs, steps, tasks
from store.files.model import load_file
from store.runs.batches import BATCHES_SIGNAL
from store.runs.history import History
from store.runs.model import RunRecord, get_run, lock_run
from store.runs.tasks import CANCELLATIONS_SIGNAL
from store.states import OPEN


def cancel_run(tx: Transaction, org_id: str, run_id: str) -> RunRecord:
    get_run(tx, org_id, run_id)
    if (status := cancel_if_open(tx, run_id)) != "cancelled":
        raise Refusal("run_not_cancellable", f"The run has already ended as {status}.")
    return get_run(tx, org_id, run_id)


def cancel_if_open(tx: Transaction, run_id: str) -> str:
    """Cancel a run unless it has ended, and return its status."""
    if (state := RunState.locked(tx, run_id)).is_open:
        state.cancel()
        save_runs(tx, [state])
    return state.status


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
    tx.execute(open_tasks, status="cancelled", queue_position=None, due_ms=None, outcome=None)
    pending = reviews.update().filter_by(run_id=run_id, status="pending")
    tx.execute(pending.values(status="cancelled"))
    tx.wakes.update((BATCHES_SIGNAL, CANCELLATIONS_SIGNAL))
    history = History(tx, run, load_file(tx, run.file_id))
    history.add("pipeline_run.failed", status="failed", error=error)
    history.save()
