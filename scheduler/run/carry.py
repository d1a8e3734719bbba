"""Hands an ordered step's state from one file of a camera to the next."""

from sqlalchemy import ColumnElement, select, tuple_

from fragline.resources import StepStatus
from scheduler.rules import order
from scheduler.run.state import RunState, StepState
from store.database import Row, present, select_as
from store.database.schema import FileRow, files, first_states, runs, steps
from store.files.model import IS_RECORDING
from store.files.wall_clock import WallClock
from store.runs.memory import state_before
from store.states import OPEN

_NEIGHBOURS = 8  # an event's own recording may lie between two that follow each other
_PLACE = tuple_(files.c.filed_at_ms, files.c.id)


class _Earlier(Row):
    """The same step, in a run of the file before."""

    id: str
    status: StepStatus
    batch_id: str | None
    awaits_admission: bool
    run_started_at_ms: int | None


def has_first_state(state: RunState, step: StepState) -> bool:
    """Return whether a step knows its first state. If it cannot yet, it says why it waits."""
    file = state.file
    if step.now.has_first_state or not (file.watermark_ms or file.duration_ms is not None):
        return step.now.has_first_state  # its clock comes with its first media
    earlier = _earlier(state, step) if _is_in_sequence(file) else None
    if earlier and earlier[1].status in OPEN:
        message = (
            f"It goes on from the state of file {earlier[0].id}, whose run has not got as far."
        )
        state.show_outage(step, "previous_file", message)
        return False
    if earlier and order.follows(
        present(file.recorded_at_ms), present(earlier[0].recorded_until_ms)
    ):
        left = state_before(state.tx, earlier[1].id)
        state.tx.insert(first_states, [{"step_id": step.id, "state": left}])
    step.now.has_first_state, step.now.outage = True, None
    return True


def wake_later_runs(state: RunState) -> None:
    """Bring the scheduler to the runs that may have waited for this one. The sweep would too."""
    if not _is_in_sequence(file := state.file):
        return
    later = select(files.c.id).where(*_of_camera(file), (file.filed_at_ms, file.id) < _PLACE)
    later = later.order_by(files.c.filed_at_ms, files.c.id).limit(_NEIGHBOURS)
    waiting = select(runs.c.id, runs.c.file_id).where(
        runs.c.file_id.in_(state.tx.values(str, later)),
        runs.c.pipeline_id + "" == state.run.pipeline_id,
        runs.c.completed_at_ms.is_(None),
    )
    for run_id, file_id in state.tx.all(tuple[str, str], waiting):
        state.tx.emit("runs", file_id, org_id=file.org_id, run_id=run_id, reason="state_left")


def _is_in_sequence(file: FileRow) -> bool:
    is_recording = not (file.clip_id or file.request_id)
    return is_recording and file.stream is not None and file.recorded_at_ms is not None


def _of_camera(file: FileRow) -> list[ColumnElement[bool]]:
    same = [files.c[name] == getattr(file, name) for name in ("org_id", "stream", "camera")]
    return [*same, IS_RECORDING]


def _earlier(state: RunState, step: StepState) -> tuple[FileRow, _Earlier] | None:
    file, run = state.file, state.run
    before = select(files).where(*_of_camera(file), (file.filed_at_ms, file.id) > _PLACE)
    before = before.order_by(files.c.filed_at_ms.desc(), files.c.id.desc()).limit(_NEIGHBOURS)
    same_step = (
        select_as(_Earlier, steps, runs, run_started_at_ms=runs.c.started_at_ms)
        .join(runs, runs.c.id == steps.c.run_id)
        .where(runs.c.pipeline_id + "" == run.pipeline_id, steps.c.key == step.spec.key)
        .where(runs.c.pipeline_version == run.pipeline_version)
        .order_by(runs.c.id.desc())
    )
    for other in state.tx.all(FileRow, before):
        if _may_lead_to(other, present(file.recorded_at_ms)):
            found = state.tx.all(_Earlier, same_step.where(runs.c.file_id == other.id))
            usable = [each for each in found if _can_be_waited_for(each, run.batch_id)]
            if usable:
                return other, min(usable, key=lambda each: each.batch_id != run.batch_id)
    return None


def _may_lead_to(earlier: FileRow, start_ms: int) -> bool:
    if earlier.recorded_at_ms is None or earlier.status == "deleted":
        return False
    span = (earlier.recorded_at_ms, present(earlier.recorded_until_ms))
    if earlier.status != "receiving":
        return order.follows(start_ms, span[1])
    return order.may_follow(start_ms, span, WallClock.load(earlier.clock).clues.length_ms)


def _can_be_waited_for(earlier: _Earlier, batch_id: str | None) -> bool:
    # Live work waits for no backlog, and a retried run may need the very room that this one has.
    is_retried = earlier.awaits_admission and earlier.run_started_at_ms is not None
    is_behind = is_retried or (earlier.batch_id is not None and batch_id is None)
    return earlier.status not in OPEN or not is_behind
