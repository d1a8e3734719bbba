"""Summaries whose size does not grow with a recording's length."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple, TypedDict

from sqlalchemy import Text, bindparam, func, literal_column, select, type_coerce

from fragline.outputs import Output
from fragline.resources import StepStatus
from fragline.spans import Span
from store.database import Reader, Row
from store.database.schema import (
    FileRow,
    FrameRow,
    ReviewRow,
    StreamRow,
    TaskRow,
    frames,
    runs,
    steps,
    streams,
    tasks,
)
from store.files.byte_streams import is_open
from store.files.model import is_made, load_files
from store.paging import PageRequest, RowPage
from store.runs.inputs import Inputs
from store.runs.model import load_run, steps_of
from store.runs.pipelines import load_definition
from store.runs.results import TASKS, TaskOutput, frames_in, page_within_bytes
from store.streams import is_connected

FAILURES_SHOWN = 5
SILENT_AFTER_MS = 15_000

StallCause = Literal["disconnected", "silent"]

# Where several windows share a slot, the first of these that any of them has stands for all.
_BY_URGENCY: Sequence[StepStatus] = (
    "failed",
    "running",
    "waiting_external",
    "waiting_review",
    "ready",
    "pending",
    "cancelled",
    "succeeded",
    "skipped",
)
_IS_WINDOW = (tasks.c.step_id == bindparam("step_id")) & tasks.c.window_index.is_not(None)
_SLOTS = (
    select(
        (tasks.c.core_start_ms // bindparam("slot_ms", type_=tasks.c.end_ms.type)).label("slot"),
        tasks.c.status,
        func.count().label("window_count"),
        func.min(tasks.c.window_index).label("first_index"),
        func.min(tasks.c.core_start_ms).label("start_ms"),
        func.max(tasks.c.end_ms).label("end_ms"),
    )
    .where(_IS_WINDOW, tasks.c.end_ms > bindparam("from_ms"))
    .where(tasks.c.core_start_ms < bindparam("until_ms"))
    .group_by(literal_column("slot"), tasks.c.status)
    .order_by(literal_column("slot"))
)
_FAILURES = (
    TASKS.where(tasks.c.step_id == bindparam("step_id"), tasks.c.status == bindparam("status"))
    .where(tasks.c.error.is_not(None))
    .order_by(tasks.c.core_start_ms)
    .limit(FAILURES_SHOWN)
)


class _Slot(Row):
    slot: int
    status: StepStatus
    window_count: int
    first_index: int
    start_ms: int
    end_ms: int


class WindowStretch(TypedDict):
    """The cores of windows that follow one another, with the status that most needs attention."""

    start_ms: int
    end_ms: int
    status: StepStatus
    first_index: int
    window_count: int


class Progress(NamedTuple):
    stretches: list[WindowStretch]
    counts: dict[str, int]  # of windows, by status
    failures: Sequence[TaskRow]  # the first few, be they final or yet to be retried


def _slot_ms(span: Span, count: int) -> int:
    return max(1, -((span[0] - span[1]) // count))


def progress_of(reader: Reader, step_id: str, span: Span, count: int) -> Progress:
    """Return a step's windows in about `count` stretches. Long windows get one each."""
    bounds = {"from_ms": span[0], "until_ms": span[1], "slot_ms": _slot_ms(span, count)}
    rows, counts = reader.all(_Slot, _SLOTS, step_id=step_id, **bounds), Counter[str]()
    for row in rows:
        counts[row.status] += row.window_count
    stretches = [_stretch(list(alike)) for _, alike in groupby(rows, lambda row: row.slot)]
    failures = [
        row
        for status in ("failed", "ready")
        for row in reader.all(TaskRow, _FAILURES, step_id=step_id, status=status)
    ]
    return Progress(stretches, dict(counts), failures[:FAILURES_SHOWN])


def _stretch(rows: Sequence[_Slot]) -> WindowStretch:
    return WindowStretch(
        start_ms=min(row.start_ms for row in rows),
        end_ms=max(row.end_ms for row in rows),
        status=min((row.status for row in rows), key=_BY_URGENCY.index),
        first_index=min(row.first_index for row in rows),
        window_count=sum(row.window_count for row in rows),
    )


def page_of_annotated(
    reader: Reader, step_id: str, from_ms: int, page: PageRequest
) -> RowPage[TaskOutput]:
    """Return the tasks that found anything, from the one whose core starts at `from_ms`."""
    found_nothing = type_coerce(tasks.c.output, Text).endswith('"annotations":[]}')
    own = (tasks.c.step_id == step_id) & (tasks.c.status == "succeeded") & ~found_nothing
    return page_within_bytes(reader, TaskOutput, own & (tasks.c.core_start_ms >= from_ms), page)


def filmstrip(
    reader: Reader, file_id: str, run_id: str | None, span: Span, count: int
) -> list[FrameRow]:
    """Return the first frame of each of `count` slots, after the last one before the span.

    They are of the `sample_frames` step that has come farthest, of that run if one is given.
    """
    samplers = select(steps.c.id).join(runs).where(runs.c.file_id == file_id)
    samplers = samplers.where(steps.c.type == "sample_frames")
    samplers = samplers.where(runs.c.id == run_id) if run_id else samplers
    step_id = reader.value(
        samplers.order_by(steps.c.watermark_ms.desc(), runs.c.id.desc()).limit(1)
    )
    if step_id is None:
        return []
    earlier = select(func.max(frames.c.t_ms)).filter_by(step_id=step_id)
    from_ms = reader.value(earlier.where(frames.c.t_ms <= span[0])) or 0
    found: list[FrameRow] = []
    slot_ms = _slot_ms(span, count)
    while first := frames_in(reader, step_id, (from_ms, span[1]), 1):
        found += first
        from_ms = max(span[0], first[0].t_ms + slot_ms - (first[0].t_ms - span[0]) % slot_ms)
    return found


def inputs_of(reader: Reader, review: ReviewRow) -> dict[str, Output]:
    """Return what any step in the review's place would get, or raise `too_large` over 16 MiB."""
    run = load_run(reader, review.run_id)
    definition = load_definition(reader, run.pipeline_id, run.pipeline_version)
    ids = {row.key: row.id for row in steps_of(reader, run.id) if row.status != "skipped"}
    return Inputs(reader, run.id, definition, ids, definition.steps[review.step_key], None).all()


def stalled_uploads(
    reader: Reader, org_id: str, file_ids: Sequence[str], now_ms: int
) -> list[tuple[FileRow, StallCause]]:
    """Return those of the files that are open and get no bytes, each with the cause."""
    filling = select(streams).filter_by(org_id=org_id).where(streams.c.file_id.in_(file_ids))
    pushes = {stream.file_id: stream for stream in reader.all(StreamRow, filling)}
    stalled: list[tuple[FileRow, StallCause]] = []
    for _, file in sorted(load_files(reader, set(file_ids)).items()):
        if file.org_id != org_id or is_made(file) or not is_open(file):
            continue
        push = pushes.get(file.id)
        if push and not push.is_continuing and not is_connected(push, now_ms):
            stalled.append((file, "disconnected"))
        elif now_ms - file.updated_at_ms >= SILENT_AFTER_MS:
            stalled.append((file, "silent"))
    return stalled
