"""Reading what steps made: outputs, the state of each window, and frames."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import orjson
from sqlalchemy import ColumnElement, Text, bindparam, exists, func, select, type_coerce

from fragline.errors import Refusal
from fragline.outputs import Output
from fragline.resources import Window
from fragline.spans import Span
from store.clock.times import iso_time_of_day
from store.database import Reader, Row, select_as
from store.database.schema import FileRow, FrameRow, StepRow, TaskRow, frames, runs, steps, tasks
from store.files.wall_clock import WallClock
from store.paging import PageRequest, RowPage, count_fitting, read_page
from store.runs.tasks import QueuedTask
from store.states import WindowStatus

T = TypeVar("T")

MAX_PAGE_BYTES = 8 << 20

_OUTPUTS_PER_READ = 16


class TaskPlace(Row):
    """What a task covers."""

    window_index: int | None
    start_ms: int
    core_start_ms: int
    end_ms: int


class TaskOutput(TaskPlace):
    output: Output


class TaskOutputText(TaskPlace):
    output_json: str  # as it is stored, to be sent on without being parsed


class _OutputSize(NamedTuple):
    core_start_ms: int
    output_bytes: int


TASKS = select_as(TaskRow, tasks)
_HAS_OUTPUT = (tasks.c.status == "succeeded") & (tasks.c.output_bytes > 0)
_VISIBLE_FRAMES = select(frames).join(
    tasks,
    (tasks.c.step_id == frames.c.step_id)
    & (tasks.c.core_start_ms == frames.c.core_start_ms)
    & (tasks.c.status == "succeeded"),
)
_FRAMES_IN = (
    _VISIBLE_FRAMES.where(frames.c.step_id == bindparam("step_id"))
    .where(frames.c.t_ms >= bindparam("from_ms"), frames.c.t_ms < bindparam("until_ms"))
    .order_by(frames.c.t_ms)
    .limit(bindparam("count"))
)


def _cores_overlapping() -> ColumnElement[bool]:
    """Return a step's tasks whose cores overlap a span, found without reading the earlier ones."""
    other = tasks.alias()
    step_id, start_ms = (
        bindparam("of_step", type_=Text),
        bindparam("from_ms", type_=other.c.end_ms.type),
    )
    first = select(func.coalesce(func.max(other.c.core_start_ms), 0)).where(
        other.c.step_id == step_id, other.c.core_start_ms <= start_ms
    )
    return (
        (tasks.c.step_id == step_id)
        & (tasks.c.core_start_ms >= first.scalar_subquery())
        & (tasks.c.core_start_ms < bindparam("until_ms"))
    )


_STATES_IN = (
    select_as(WindowStatus, tasks).where(_cores_overlapping()).order_by(tasks.c.core_start_ms)
)
_SIZES_IN = select(tasks.c.output_bytes).where(_cores_overlapping()).limit(bindparam("count"))
_OUTPUTS_IN = (
    select_as(TaskOutput, tasks)
    .where(_cores_overlapping(), _HAS_OUTPUT)
    .order_by(tasks.c.core_start_ms)
    .limit(_OUTPUTS_PER_READ)
)


def window_of(task: TaskPlace | TaskRow | QueuedTask) -> Window | None:
    if task.window_index is None:
        return None
    return {
        "index": task.window_index,
        "start_ms": task.start_ms,
        "end_ms": task.end_ms,
        "overlap_ms": task.core_start_ms - task.start_ms,
    }


def window_on_clock(task: TaskPlace | TaskRow | QueuedTask, file: FileRow) -> dict[str, Any] | None:
    """Return a task's window, with the time of day at which it starts if the file has a clock."""
    if (window := window_of(task)) is None:
        return None
    clock = WallClock.load(file.clock)
    return {
        **window,
        "started_at": iso_time_of_day(clock.at_ms(task.start_ms)) if clock.anchors else None,
    }


def frames_in(reader: Reader, step_id: str, span: Span, limit: int) -> Sequence[FrameRow]:
    return reader.all(
        FrameRow, _FRAMES_IN, step_id=step_id, from_ms=span[0], until_ms=span[1], count=limit
    )


def output_of(reader: Reader, step_id: str, core_start_ms: int) -> Any:
    return reader.value(
        select(tasks.c.output).filter_by(step_id=step_id, core_start_ms=core_start_ms)
    )


def output_json_of(reader: Reader, step_id: str, core_start_ms: int) -> orjson.Fragment | None:
    """Return an output as it is stored, to be sent on without being parsed."""
    text = select(type_coerce(tasks.c.output, Text))
    found = reader.value(
        text.where(tasks.c.step_id == step_id, tasks.c.core_start_ms == core_start_ms)
    )
    return orjson.Fragment(found) if found else None


def states_in(reader: Reader, step_id: str, span: Span) -> Sequence[WindowStatus]:
    return reader.all(WindowStatus, _STATES_IN, of_step=step_id, from_ms=span[0], until_ms=span[1])


def sizes_in(reader: Reader, step_id: str, span: Span, limit: int) -> list[int]:
    return reader.values(
        int, _SIZES_IN, of_step=step_id, from_ms=span[0], until_ms=span[1], count=limit
    )


def tasks_of(reader: Reader, step_id: str) -> Sequence[TaskRow]:
    return reader.all(TaskRow, TASKS.filter_by(step_id=step_id).order_by(tasks.c.core_start_ms))


def outputs_in(reader: Reader, step_id: str, span: Span) -> Iterator[TaskOutput]:
    """Yield a step's outputs in window order, with a few in memory at a time."""
    from_ms = span[0]
    while True:
        rows = reader.all(
            TaskOutput, _OUTPUTS_IN, of_step=step_id, from_ms=from_ms, until_ms=span[1]
        )
        yield from (row for row in rows if row.end_ms > from_ms or from_ms == 0)
        if len(rows) < _OUTPUTS_PER_READ:
            return
        from_ms = rows[-1].end_ms


def step_writing(run_steps: Sequence[StepRow], namespace: str) -> StepRow:
    for step in run_steps:
        if step.namespace == namespace:
            return step
    known = ", ".join(step.namespace for step in run_steps)
    raise Refusal("namespace_not_found", f"No step writes this namespace. The run has: {known}.")


def page_within_bytes(
    reader: Reader, row: type[T], where: ColumnElement[bool], page: PageRequest, **others: Any
) -> RowPage[T]:
    """Return a page of tasks, which ends early rather than pass its limit on their outputs."""
    at_ms, sizes = tasks.c.core_start_ms, select_as(_OutputSize, tasks).where(where)
    planned, last = read_page(reader, _OutputSize, sizes, at_ms, page, ascending=True)
    if not planned:
        return RowPage([], None)
    sizes_bytes = (each.output_bytes for each in planned)
    fitting = planned[: max(1, count_fitting(sizes_bytes, MAX_PAGE_BYTES))]
    is_fitting = at_ms.in_([each.core_start_ms for each in fitting])
    rows = reader.all(row, select_as(row, tasks, **others).where(where, is_fitting).order_by(at_ms))
    return RowPage(rows, fitting[-1].core_start_ms if len(fitting) < len(planned) else last)


def page_of_outputs(reader: Reader, step_id: str, page: PageRequest) -> RowPage[TaskOutputText]:
    own, text = (tasks.c.step_id == step_id) & _HAS_OUTPUT, type_coerce(tasks.c.output, Text)
    return page_within_bytes(reader, TaskOutputText, own, page, output_json=text)


def page_of_windows(reader: Reader, step_id: str, page: PageRequest) -> RowPage[TaskRow]:
    query = TASKS.filter_by(step_id=step_id)
    return read_page(reader, TaskRow, query, tasks.c.core_start_ms, page, ascending=True)


def page_of_frames(reader: Reader, step_id: str, page: PageRequest) -> RowPage[FrameRow]:
    query = _VISIBLE_FRAMES.where(frames.c.step_id == step_id)
    return read_page(reader, FrameRow, query, frames.c.t_ms, page, ascending=True)


def get_frame(reader: Reader, file_id: str, step_id: str, t_ms: int) -> FrameRow:
    query = _VISIBLE_FRAMES.join(runs, runs.c.id == tasks.c.run_id).where(
        runs.c.file_id == file_id, frames.c.step_id == step_id, frames.c.t_ms == t_ms
    )
    frame = reader.first(FrameRow, query)
    if frame is None:
        raise Refusal("frame_not_found")
    return frame


def latest_writers(reader: Reader, file_id: str) -> dict[str, StepRow]:
    """Return, by namespace, the step of the file's newest run that has written to it."""
    has_written = exists().where(tasks.c.step_id == steps.c.id, _HAS_OUTPUT)
    query = select(steps).join(runs).where(runs.c.file_id == file_id, has_written)
    newest_last = reader.all(StepRow, query.order_by(runs.c.id))
    return dict(sorted({step.namespace: step for step in newest_last}.items()))
