"""Finds results that were made before late samples of their span arrived."""

from sqlalchemy import bindparam, func, select

from scheduler.run.state import RunState, StepState
from store.database.schema import late_spans, tasks

_LATE = "late_media"
_FIRST_STALE_MS = (
    select(func.min(tasks.c.core_start_ms))
    .select_from(late_spans)
    .join(
        tasks,
        (tasks.c.step_id == bindparam("step_id"))
        & (tasks.c.late_count <= late_spans.c.number)
        & (tasks.c.start_ms < late_spans.c.end_ms)
        & (tasks.c.end_ms > late_spans.c.start_ms),
    )
    .where(late_spans.c.file_id == bindparam("file_id"), late_spans.c.number >= bindparam("first"))
)


def first_stale_ms(state: RunState, step: StepState) -> int | None:
    """Return where the core of the step's first such window starts."""
    first = state.checked_late_count
    if first == state.file.late_count or not step.spec.traits.reads:
        return None
    found: int | None = state.tx.value(
        _FIRST_STALE_MS, step_id=step.id, file_id=state.file.id, first=first
    )
    return found


def check_late_media(state: RunState) -> None:
    """Fail the run if late media falls in a span that a step has read."""
    # Once it has found some, `late_count` stays behind, which tells a retry what to redo.
    if any(step.now.error and step.now.error["code"] == _LATE for step in state.steps.values()):
        return
    for step in state.steps.values():
        stale_ms = first_stale_ms(state, step)
        if stale_ms is not None:
            message = (
                f"Media arrived for a span that was already read, in the window at {stale_ms} ms. "
                "Retry the run to redo the windows from there."
            )
            step.now.error = None  # of a window, which the same retry mends
            state.fail_window(_LATE, message, step)
            return
    if state.checked_late_count != state.file.late_count:
        state.change(late_count=state.file.late_count)
