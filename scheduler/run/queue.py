"""Gives ready tasks their position, in the decoders' queue, their function's or their endpoint's.

Workers take the lowest position. A run's tasks are placed one apart from the head of the queue,
so runs alternate: none waits for another's whole backlog. A batch's runs come after all others.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

from sqlalchemy import bindparam, func, select

from scheduler.run.state import RunState, StepState
from store.database.schema import tasks
from store.runs import functions
from store.runs.tasks import CALLS_SIGNAL, DECODERS_QUEUE, FIRST_BACKLOG_POSITION, TASKS_SIGNAL

_FRESH_MS = 60_000
_IS_QUEUED = tasks.c.queue_position.is_not(None) & (tasks.c.queue == bindparam("queue"))
_POSITIONS = select(
    select(func.min(tasks.c.queue_position))
    .where(
        _IS_QUEUED,
        tasks.c.queue_position >= bindparam("first"),
        tasks.c.queue_position < bindparam("end"),
    )
    .scalar_subquery(),
    select(func.max(tasks.c.queue_position))
    .where(_IS_QUEUED, tasks.c.run_id == bindparam("run_id"))
    .scalar_subquery(),
)


class TaskQueue:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._added: dict[str, list[tuple[int, str, dict[str, Any]]]] = {}  # by queue

    def add(self, step: StepState, core_start_ms: int, is_new: bool = True) -> None:
        self._state.ready_step(step)
        self._state.tx.wakes.add(CALLS_SIGNAL if step.spec.type == "endpoint" else TASKS_SIGNAL)
        columns = self._liveness(step) if is_new else {}
        self._added.setdefault(self._queue_of(step), []).append((core_start_ms, step.id, columns))

    def save(self) -> None:
        """Queue the added tasks. Earlier media goes first, whichever step it is for."""
        for queue, added in self._added.items() if self._state.is_open else ():
            positions = self._positions(queue)
            changes = (
                ((step_id, at_ms), next(positions) | own) for at_ms, step_id, own in sorted(added)
            )
            self._state.tx.update_each(tasks, changes)

    def _liveness(self, step: StepState) -> dict[str, Any]:
        """Mark the windows that may pass others: at a decoder, only those of fresh media."""
        now_ms, file = self._state.tx.now_ms, self._state.file
        is_fresh = now_ms - (file.advanced_at_ms or 0) < _FRESH_MS
        is_live = step.spec.shape and not self._state.run.batch_id
        may_pass = is_live and (is_fresh or step.spec.type == "endpoint")
        return {"live_at_ms": now_ms if may_pass else None}

    def _positions(self, queue: str) -> Iterator[dict[str, Any]]:
        """Return the columns of each next task of the run in that queue."""
        tx, run = self._state.tx, self._state.run
        first = FIRST_BACKLOG_POSITION if run.batch_id else 0
        positions = tx.one(
            tuple[int | None, int | None],
            _POSITIONS,
            queue=queue,
            run_id=run.id,
            first=first,
            end=first + FIRST_BACKLOG_POSITION,
        )
        queued = {"status": "ready", "queue": queue, "due_ms": None}
        return (
            queued | {"queue_position": n}
            for n in count(max(each or first for each in positions) + 1)
        )

    def _queue_of(self, step: StepState) -> str:
        if step.spec.type == "python":
            return functions.queue_of(step.spec.options["function"])
        return self._state.endpoint_id_of(step) if step.spec.type == "endpoint" else DECODERS_QUEUE
