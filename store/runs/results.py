"""Reading what steps made: outputs, the state of each window, and frames."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Text, bindparam, exists, func, select, type_coerce

from fragline.errors import Refusal
from fragline.resources import Window
from fragline.spans import Span
from store.clock.times import iso_time_of_day
from store.database import Reader, Record, Transaction
from store.database.schema import frames, runs, steps, tasks
from store.files.wall_clock import WallClock
from store.paging import PageRequest, RowPage, read_page

MAX_PAGE_BYTES = 8 << 20

_OUTPUTS_PER_READ = 16
WINDOW_COLUMNS = (tasks.c.window_index, tasks.c.start_ms, tasks.c.core_start_ms, tasks.c.end_ms)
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
_UPDATE_FRAME = frames.update().where(
    frames.c.step_id == bindparam("of_step"),
    frames.c.t_ms == bindparam("at_ms"),
    frames.c.blob_key == bindparam("in_blob"),
)


def _cores_overlapping() -> ColumnElement[bool]:
    """A step's tasks whose cores overlap a span, found without reading the earlier ones."""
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
    select(tasks.c.core_start_ms, tasks.c.end_ms, tasks.c.status)
    .where(_cores_overlapping())
    .order_by(tasks.c.core_start_ms)
)
_SIZES_IN = select(tasks.c.output_bytes).where(_cores_overlapping()).limit(bindparam("count"))
_OUTPUTS_IN = (
    select(tasks.c.core_start_ms, tasks.c.end_ms, tasks.c.output)
    .where(_cores_overlapping(), _HAS_OUTPUT)
    .order_by(tasks.c.core_start_ms)
    .limit(_OUTPUTS_PER_READ)
)


def window_of(task: Any) -> Window | None:
    if task.window_index is None:
        return None
    return {
        "index": task.window_index,
        "start_ms": task.start_ms,
        "end_ms": task.end_ms,
        "overlap_ms": task.core_start_ms - task.start_ms,
    }


def window_on_clock(task: Any, file: Record) -> dict[str, Any] | None:
    """With the time of day at which it starts, if the file has a clock."""
    if (window := window_of(task)) is None:
        return None
    clock = WallClock.load(file.clock)
    return {
        **window,
        "started_at": iso_time_of_day(clock.at_ms(task.start_ms)) if clock.anchors else None,
    }


def frames_in(reader: Reader, step_id: str, span: Span, limit: int) -> Sequence[Record]:
    return reader.all(_FRAMES_IN, step_id=step_id, from_ms=span[0], until_ms=span[1], count=limit)


def note_frame_hashes(
    tx: Transaction, step_id: str, blob_key: str, by_time: Mapping[int, str]
) -> None:
    """Of the frames that lie in that blob. An earlier attempt's keep theirs."""
    place = {"of_step": step_id, "in_blob": blob_key}
    rows = [place | {"at_ms": t_ms, "sha256": sha256} for t_ms, sha256 in by_time.items()]
    tx.execute_each(_UPDATE_FRAME, rows)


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


def states_in(reader: Reader, step_id: str, span: Span) -> Sequence[Record]:
    return reader.all(_STATES_IN, of_step=step_id, from_ms=span[0], until_ms=span[1])


def sizes_in(reader: Reader, step_id: str, span: Span, limit: int) -> list[int]:
    rows = reader.all(_SIZES_IN, of_step=step_id, from_ms=span[0], until_ms=span[1], count=limit)
    return [row.output_bytes for row in rows]


def tasks_of(reader: Reader, step_id: str) -> Sequence[Record]:
    query = select(*WINDOW_COLUMNS, tasks.c.status, tasks.c.fragment_count).filter_by(
        step_id=step_id
    )
    return reader.all(query.order_by(tasks.c.core_start_ms))


def outputs_in(reader: Reader, step_id: str, span: Span) -> Iterator[Record]:
    """In window order, a few in memory at a time."""
    from_ms = span[0]
    while True:
        rows = reader.all(_OUTPUTS_IN, of_step=step_id, from_ms=from_ms, until_ms=span[1])
        yield from (row for row in rows if row.end_ms > from_ms or from_ms == 0)
        if len(rows) < _OUTPUTS_PER_READ:
            return
        from_ms = rows[-1].end_ms


def step_writing(run_steps: Sequence[Record], namespace: str) -> Record:
    for step in run_steps:
        if step.namespace == namespace:
            return step
    known = ", ".join(step.namespace for step in run_steps)
    raise Refusal("namespace_not_found", f"No step writes this namespace. The run has: {known}.")


def within_page_bytes(planned: RowPage) -> RowPage:
    """A page of tasks ends early rather than pass its limit on their `output_bytes`."""
    totals = accumulate(row.output_bytes for row in planned.rows)
    fitting = planned.rows[: max(1, sum(total <= MAX_PAGE_BYTES for total in totals))]
    return (
        RowPage(fitting, fitting[-1].core_start_ms) if len(fitting) < len(planned.rows) else planned
    )


def page_of_outputs(reader: Reader, step_id: str, page: PageRequest) -> RowPage:
    """Rows hold `output_json` as stored."""
    own = (tasks.c.step_id == step_id) & _HAS_OUTPUT
    sizes = select(tasks.c.core_start_ms, tasks.c.output_bytes).where(own)
    planned = within_page_bytes(read_page(reader, sizes, tasks.c.core_start_ms, page, True))
    if not planned.rows:
        return planned
    first_ms, last_ms = planned.rows[0].core_start_ms, planned.rows[-1].core_start_ms
    query = select(*WINDOW_COLUMNS, type_coerce(tasks.c.output, Text).label("output_json"))
    query = query.where(own, tasks.c.core_start_ms.between(first_ms, last_ms))
    return RowPage(reader.all(query.order_by(tasks.c.core_start_ms)), planned.last)


def page_of_windows(reader: Reader, step_id: str, page: PageRequest) -> RowPage:
    query = select(*WINDOW_COLUMNS, tasks.c.status, tasks.c.attempt, tasks.c.error)
    return read_page(
        reader, query.filter_by(step_id=step_id), tasks.c.core_start_ms, page, ascending=True
    )


def page_of_frames(reader: Reader, step_id: str, page: PageRequest) -> RowPage:
    query = _VISIBLE_FRAMES.where(frames.c.step_id == step_id)
    return read_page(reader, query, frames.c.t_ms, page, ascending=True)


def get_frame(reader: Reader, file_id: str, step_id: str, t_ms: int) -> Record:
    query = _VISIBLE_FRAMES.join(runs, runs.c.id == tasks.c.run_id).where(
        runs.c.file_id == file_id, frames.c.step_id == step_id, frames.c.t_ms == t_ms
    )
    frame = reader.first(query)
    if frame is None:
        raise Refusal("frame_not_found")
    return frame


def latest_writers(reader: Reader, file_id: str) -> dict[str, Record]:
    """By namespace, the step of the file's newest run that has written to it."""
    has_written = exists().where(tasks.c.step_id == steps.c.id, _HAS_OUTPUT)
    query = select(steps).join(runs).where(runs.c.file_id == file_id, has_written)
    newest_last = reader.all(query.order_by(runs.c.id))
    return dict(sorted({step.namespace: step for step in newest_last}.items()))
