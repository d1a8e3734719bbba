"""Shows why a step waits, where that is for an endpoint or a worker of the user's own."""

from sqlalchemy import bindparam, func, select

from fragline.resources import StepStatus
from scheduler.run.state import RunState, StepState
from store.database import Row, present
from store.database.schema import tasks
from store.runs import functions
from store.runs.outages import LONGEST_OUTAGE_MS, find_outage


class _UnderWay(Row):
    status: StepStatus
    attempt: int
    due_ms: int | None


_UNDER_WAY = (
    select(
        tasks.c.status,
        func.max(tasks.c.attempt).label("attempt"),
        func.min(tasks.c.due_ms).label("due_ms"),
    )
    .where(
        tasks.c.step_id == bindparam("step_id"),
        tasks.c.status.in_(("ready", "running", "waiting_external")),
    )
    .group_by(tasks.c.status)
)


def show_waiting(state: RunState, step: StepState) -> None:
    if step.spec.type == "endpoint":
        _show_endpoint(state, step)
    elif step.spec.type == "python":
        _show_function(state, step)


def _show_function(state: RunState, step: StepState) -> None:
    function, offered = step.spec.options["function"], functions.offered(state.tx, state.tx.now_ms)
    if function in offered:
        step.now.outage = None
        return
    message = functions.unknown_text(step.spec.key, function, offered)
    state.show_outage(step, "function_not_offered", f"{message} Start a worker with --steps.")


def _show_endpoint(state: RunState, step: StepState) -> None:
    """Show an endpoint step as waiting during an outage, or when only callbacks are under way."""
    under_way = {row.status: row for row in state.tx.all(_UnderWay, _UNDER_WAY, step_id=step.id)}
    may_be_out = "ready" in under_way or (under_way and step.now.outage)
    out = find_outage(state.tx, state.endpoint_id_of(step)) if may_be_out else None
    step.now.outage = out.outage if out else None
    if out:
        state.start_step(step, max(row.attempt for row in under_way.values()))
        until_ms = present(out.outage_since_ms) + LONGEST_OUTAGE_MS
        state.wait_step(step, "waiting_external", until_ms, outage=out.outage)
        return
    if waiting := under_way.get("waiting_external"):
        state.start_step(step, waiting.attempt)
    if waiting and len(under_way) == 1:
        state.wait_step(step, "waiting_external", present(waiting.due_ms))
        return
    step.now.deadline_at_ms = waiting.due_ms if waiting else None
    if step.now.status == "waiting_external":
        step.become("running")
