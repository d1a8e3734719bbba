"""Moves one run as far as the database allows. Doing so twice is the same as doing so once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, func, select

from fragline.definitions import WindowShape
from fragline.resources import StepStatus
from fragline.timeline import Timeline
from scheduler.rules import readiness
from scheduler.rules.endings import run_ending, step_ending
from scheduler.rules.readiness import Earlier, Need, Verdict
from scheduler.run.carry import has_first_state, wake_later_runs
from scheduler.run.filters import Filters
from scheduler.run.findings import record_findings
from scheduler.run.late_media import check_late_media
from scheduler.run.queue import PENDING, TaskQueue
from scheduler.run.reviews import open_review
from scheduler.run.settle import lock_watched, settle
from scheduler.run.state import RunState, StepState
from scheduler.run.waiting import show_waiting
from store.database import Transaction, present, select_as
from store.database.base import IDS
from store.database.schema import (
    RunRow,
    TaskRow,
    WindowShapeRow,
    runs,
    tasks,
    window_shapes,
    windows,
)
from store.files.model import lock_file, timeline_of
from store.files.telemetry import reached_ms as telemetry_reached_ms
from store.runs.endpoints import archived_error, find_endpoint
from store.runs.model import load_run, lock_run, register_shapes
from store.runs.results import TaskPlace, states_in
from store.states import FINISHED, OPEN

WINDOWS_PER_TRANSACTION = 500
MAX_OPEN_WINDOWS = 2000  # of one step

_Shapes = dict[WindowShape, WindowShapeRow]
_Judged = list[tuple[TaskPlace, Verdict]]
_NEVER_QUEUED = ("filter", "join", "review")

_OF_STEP = tasks.c.step_id == bindparam("step_id")
_SHAPES = select(window_shapes).where(window_shapes.c.file_id.in_(IDS))
_WINDOWS = (
    select_as(TaskPlace, windows, window_index=windows.c.number)
    .where(*(windows.c[name] == bindparam(name) for name in ("file_id", *WindowShape._fields)))
    .where(windows.c.number >= bindparam("first"), windows.c.number < bindparam("end"))
    .order_by(windows.c.number)
)
_OPENED = _OF_STEP & (tasks.c.core_start_ms < bindparam("opened_ms"))
_STILL_OPEN = select(func.count(), func.min(tasks.c.core_start_ms)).where(
    _OF_STEP,
    tasks.c.status.in_(OPEN),
    # The sum keeps PostgreSQL off the primary key, by which it would read every finished window.
    tasks.c.core_start_ms + 0 < bindparam("opened_ms"),
)
_PENDING_IN = (
    select_as(TaskPlace, tasks)
    .where(_OPENED, tasks.c.status == "pending")
    .where(tasks.c.end_ms > bindparam("from_ms"), tasks.c.start_ms < bindparam("until_ms"))
    .order_by(tasks.c.core_start_ms)
)
_UNSTARTED_IN_BATCH = select(runs.c.id).where(
    runs.c.id == bindparam("run_id"), runs.c.status == "pending", runs.c.batch_id.is_not(None)
)
_STATUSES = select(tasks.c.status).where(_OF_STEP).distinct()
_FIRST_ERROR = (
    select(tasks.c.error)
    .where(_OF_STEP, tasks.c.status == "failed")
    .order_by(tasks.c.core_start_ms)
    .limit(1)
)


def advance_run(tx: Transaction, run_id: str, retry_base_ms: int) -> bool:
    """Advance a run, and return whether there is more to do at once in another transaction."""
    if tx.exists(_UNSTARTED_IN_BATCH, run_id=run_id):
        lock_file(tx, load_run(tx, run_id).file_id)  # for its shapes, and before the run's lock
    return bool(advance_runs(tx, [lock_run(tx, run_id)], retry_base_ms))


def advance_runs(
    tx: Transaction, locked: Sequence[RunRow], retry_base_ms: int, is_on_loop: bool = False
) -> set[str]:
    """Advance runs with a few statements for all, and return the ids of those with more to do."""
    admitted = (state for state in RunState.of_each(tx, locked) if not state.run.awaits_admission)
    states = [state for state in admitted if state.is_open]
    for state in states:
        if state.file.status == "deleted":  # just as its batch was being made, or as half a render
            state.cancel()
        if state.status == "pending":
            _start(state)
    shapes = defaultdict[str, _Shapes](dict)
    for row in tx.all_among(WindowShapeRow, _SHAPES, {state.file.id for state in states}):
        shapes[row.file_id][WindowShape(row.window_ms, row.overlap_ms)] = row
    watched, left = lock_watched(tx, [state.run.id for state in states]), set()
    for state in states:
        progress = _Progress(state, shapes[state.file.id])
        if _advance(state, progress, watched[state.run.id], retry_base_ms, is_on_loop):
            left.add(state.run.id)
    save_runs(tx, states)
    return left


def _advance(
    state: RunState,
    progress: "_Progress",
    watched: list[TaskRow],
    retry_base_ms: int,
    is_on_loop: bool,
) -> bool:
    if state.is_open and state.file.status == "failed":
        state.fail("file_failed", f"The file failed: {present(state.file.error)['message']}")
    has_unsettled = state.is_open and settle(
        state, watched, progress.queue, retry_base_ms, is_on_loop
    )
    if state.is_open:
        check_late_media(state)
    for step in state.steps.values():
        if step.is_open:
            progress.advance(step)
    if state.is_open and (failing := state.failing_step) and not _has_windows_left(state):
        assert failing.now.error
        state.fail(**failing.now.error, step=failing)
    statuses = {key: step.now.status for key, step in state.steps.items()}
    if state.is_open and (ending := run_ending(state.definition.steps, statuses)):
        state.end(ending)
    progress.queue.save()
    for step in state.steps.values():
        if step.is_open and step.now.status != "pending":
            show_waiting(state, step)
    return state.is_open and (has_unsettled or progress.room == 0)


def save_runs(tx: Transaction, states: Sequence[RunState]) -> None:
    """Save runs in which windows or steps may have ended, with all that follows from that."""
    for state in states:
        record_findings(state)
        if any(step.spec.is_ordered and step.has_just_ended for step in state.steps.values()):
            wake_later_runs(state)
    with tx.gathering():
        for state in states:
            state.save()


def _start(state: RunState) -> None:
    state.start()
    if state.run.batch_id:
        register_shapes(state.tx, state.file, state.definition)
    for step in state.steps.values():
        if step.spec.type == "endpoint" and state.is_open and step.is_open:
            endpoint = find_endpoint(state.tx, state.run.org_id, state.endpoint_id_of(step))
            if endpoint and endpoint.archived_at_ms is not None:
                state.fail(**archived_error(endpoint.id), step=step)


def _has_windows_left(state: RunState) -> bool:
    """Return whether a segment step can still go on. A failing run starts no file step."""
    waiting = {key for key, step in state.steps.items() if step.is_open and not step.spec.shape}
    return state.file.duration_ms is None or any(
        step.is_open and step.spec.shape and not waiting & state.definition.upstream[key]
        for key, step in state.steps.items()
    )


class _Progress:
    def __init__(self, state: RunState, shapes: _Shapes) -> None:
        self._shapes = shapes
        self.queue = TaskQueue(state)
        self.room = WINDOWS_PER_TRANSACTION
        self._filters = Filters(state)
        self._state = state
        self._tx = state.tx

    def advance(self, step: StepState) -> None:
        if step.spec.is_ordered and not has_first_state(self._state, step):
            return  # even to be skipped, as it then passes that state on
        needs = self._state.needs_of(step)
        # A segment step that was skipped window by window passes that on window by window.
        wholly_skipped = {
            need.spec.key
            for need in needs
            if need.now.status == "skipped" and not _pairs_windows(step, need)
        }
        if readiness.is_cut_off(step.spec, wholly_skipped):
            self._state.end_step(step, "skipped")
        elif step.spec.type != "join" and self._is_behind_open_branch(step):
            return
        elif step.spec.shape:
            self._advance_windows(step, step.spec.shape, needs)
        else:
            self._advance_whole(step, needs)

    def _is_behind_open_branch(self, step: StepState) -> bool:
        # A step is skipped before all that it needs has ended, and a join leads past it.
        state = self._state
        upstream = (state.steps[key] for key in state.definition.upstream[step.spec.key])
        skipped = (each for each in upstream if each.now.status == "skipped")
        return any(need.is_open for each in skipped for need in state.needs_of(each))

    @cached_property
    def _timeline(self) -> Timeline:
        return timeline_of(self._state.file)

    def _advance_whole(self, step: StepState, needs: list[StepState]) -> None:
        file = self._state.file
        if file.status != "ready" or any(need.is_open for need in needs):
            return
        if not step.now.opened_count:
            if self._state.failing_step:
                return
            upstream = (
                self._state.steps[k] for k in self._state.definition.upstream[step.spec.key]
            )
            seen = [Earlier(s.spec.type, s.now.status, s.now.attempt > 0) for s in upstream]
            if readiness.is_barred(step.spec, seen):
                self._state.end_step(step, "skipped")
                return
            self._open(step, [TaskPlace(None, 0, 0, present(file.duration_ms))], needs)
        elif not step.finished_spans:
            return
        if set(statuses := self._statuses(step)) <= set(FINISHED):
            self._end(step, statuses)

    def _advance_windows(self, step: StepState, shape: WindowShape, needs: list[StepState]) -> None:
        freed = [(a - need.spec.reach_ms, b) for need in needs for a, b in need.finished_spans]
        if freed:
            span = {"from_ms": min(freed)[0], "until_ms": max(end_ms for _, end_ms in freed)}
            rows = self._tx.all(
                TaskPlace, _PENDING_IN, step_id=step.id, opened_ms=step.now.opened_ms, **span
            )
            self._follow(step, self._judge(step, rows, needs))
        cut = self._shapes[shape]
        while step.now.opened_count < cut.window_count:
            self._open(step, places := self._startable(step, shape, needs), needs)
            if not (places and step.spec.is_ordered):  # whose one window may have been skipped
                break
        is_all_opened = self._is_all_opened(step)
        if (
            step.finished_spans
            or step.now.opened_count != step.stored.opened_count
            or is_all_opened
        ):
            open_count, first_open_ms = self._still_open(step)
            done_ms = first_open_ms if open_count else step.now.opened_ms
            self._state.raise_watermark(step, self._state.final_ms(step, done_ms))
            if is_all_opened and not open_count and not any(need.is_open for need in needs):
                self._end(step, self._statuses(step))

    def _is_all_opened(self, step: StepState) -> bool:
        assert step.spec.shape
        cut = self._shapes[step.spec.shape]
        # The file was read first. If it was sealed since, late media may have come unchecked.
        is_sealed = self._state.file.duration_ms is not None
        return bool(is_sealed and cut.is_complete and step.now.opened_count == cut.window_count)

    def _covered_ms(self, need: StepState) -> int:
        """Return the time before which a step has opened every window that can report."""
        if need.spec.shape is None:
            return 0
        return need.now.opened_ms - (0 if self._is_all_opened(need) else need.spec.reach_ms)

    def _still_open(self, step: StepState) -> tuple[int, int]:
        return self._tx.one(
            tuple[int, int], _STILL_OPEN, step_id=step.id, opened_ms=step.now.opened_ms
        )

    def _startable(
        self, step: StepState, shape: WindowShape, needs: list[StepState]
    ) -> list[TaskPlace]:
        """Return the next windows whose media has arrived, and whose needs have got as far."""
        upstream_ms = [self._covered_ms(need) for need in needs if need.is_open]
        opened_upstream_ms = min(upstream_ms, default=float("inf"))
        if opened_upstream_ms <= step.now.opened_ms:
            return []
        first = step.now.opened_count
        most_open = 1 if step.spec.is_ordered else MAX_OPEN_WINDOWS
        may_fill = first + self.room > most_open
        open_count = self._still_open(step)[0] if may_fill else 0
        end = first + min(self.room, most_open - open_count)
        owner = {"file_id": self._state.file.id, **shape._asdict()}
        timeline = self._timeline
        reached_ms = timeline.reached_ms(step.spec.traits.reads)
        if ahead_ms := step.spec.traits.telemetry_ahead_ms:
            reached_ms = telemetry_reached_ms(self._tx, self._state.file, timeline) - ahead_ms
        return [
            row
            for row in self._tx.all(TaskPlace, _WINDOWS, **owner, first=first, end=end)
            if row.end_ms <= opened_upstream_ms
            and readiness.media_needed_ms(step.spec, row.end_ms) <= reached_ms
            # The last window keeps the words at its end, so it must be known which is the last.
            and (not step.spec.lag_ms or timeline.is_sealed or row.end_ms < timeline.end_ms)
        ]

    def _open(self, step: StepState, places: list[TaskPlace], needs: list[StepState]) -> None:
        if not places:
            return
        # After a retry some already have a row, and those that succeeded are kept.
        span = (places[0].core_start_ms, places[-1].core_start_ms + 1)
        known = {row.core_start_ms: row.status for row in states_in(self._tx, step.id, span)}
        step.now.opened_count += len(places)
        step.now.opened_ms = places[-1].end_ms
        self.room = max(0, self.room - len(places))
        fresh, rows, left = self._fresh_task(step), [], []
        to_do = [place for place in places if known.get(place.core_start_ms) != "succeeded"]
        for place, verdict in self._judge(step, to_do, needs):
            if is_new := place.core_start_ms not in known:
                rows.append(fresh | vars(place))
            if is_new and verdict is Verdict.START and step.spec.type not in _NEVER_QUEUED:
                rows[-1] |= self.queue.join(step, place.core_start_ms)
            else:
                left.append((place, verdict))
        self._tx.insert(tasks, rows)
        self._follow(step, left)

    def _fresh_task(self, step: StepState) -> dict[str, Any]:
        counts = dict.fromkeys(("attempt", "attempts_before", "expiry_count", "output_bytes"), 0)
        owner = {"step_id": step.id, "run_id": self._state.run.id}
        flags = {"is_redelivery": False, "is_ordered": step.spec.is_ordered}
        return owner | counts | flags | PENDING

    def _judge(
        self, step: StepState, places: Sequence[TaskPlace], needs: list[StepState]
    ) -> _Judged:
        if not places:
            return []
        reach_ms = max((need.spec.reach_ms for need in needs), default=0)
        span = (places[0].start_ms, places[-1].end_ms + reach_ms)
        nearby = {
            need.id: states_in(self._tx, need.id, span)
            for need in needs
            if _pairs_windows(step, need)
        }
        seen = [Need(need.now.status, nearby.get(need.id), need.spec.reach_ms) for need in needs]
        return [
            (it, readiness.judge(step.spec, (it.start_ms, it.end_ms), it.core_start_ms, seen))
            for it in places
        ]

    def _follow(self, step: StepState, judged: _Judged) -> None:
        for place, verdict in judged:
            if verdict is Verdict.SKIP:
                self._finish(step, place, "skipped", attempt=0)
            elif verdict is Verdict.START and step.spec.type in ("filter", "join"):
                self._filter(step, place)
            elif verdict is Verdict.START and step.spec.type == "review":
                open_review(self._state, step)
            elif verdict is Verdict.START:
                self.queue.add(step, place.core_start_ms)

    def _filter(self, step: StepState, place: TaskPlace) -> None:
        is_passed = self._filters.passes(step, (place.start_ms, place.end_ms))
        if is_passed is None:
            self.queue.add(step, place.core_start_ms)
        else:
            self._state.start_step(step, attempt=1)
            self._finish(step, place, "succeeded" if is_passed else "skipped", attempt=1)

    def _finish(self, step: StepState, place: TaskPlace, status: StepStatus, attempt: int) -> None:
        ran = {"attempt": attempt} if attempt else {}
        self._tx.update(tasks, step.id, place.core_start_ms, status=status, **ran)
        self._state.end_task(step, place, status, attempt)

    def _statuses(self, step: StepState) -> list[str]:
        return self._tx.values(str, _STATUSES, step_id=step.id)

    def _end(self, step: StepState, task_statuses: list[str]) -> None:
        ending = step_ending(task_statuses)
        if step.now.error:
            self._state.end_step(step, "failed", step.now.error)
        elif ending == "failed":
            error = self._tx.value(_FIRST_ERROR, step_id=step.id)
            message = f"Every window failed: {error['message']}"
            self._state.end_step(step, "failed", {"code": error["code"], "message": message})
        else:
            step.now.watermark_ms = step.now.opened_ms
            self._state.end_step(step, ending)


def _pairs_windows(step: StepState, need: StepState) -> bool:
    return bool(step.spec.shape and need.spec.shape and need.now.opened_count)
