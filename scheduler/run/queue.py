"""Gives ready tasks their position, in the decoders' queue, their function's or their endpoint's.

Workers take the lowest position. A run's tasks are placed one apart from the head of the queue,
so runs alternate: none waits for another's whole backlog. A batch's runs come after all others.
"""

from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from scheduler.run.state import RunState, StepState
from store.database.schema import tasks
from store.runs import functions
from store.runs.tasks import CALLS_SIGNAL, DECODERS_QUEUE, FIRST_BACKLOG_POSITION, TASKS_SIGNAL

# The same columns as `TaskQueue.join` gives, so that both kinds of row go in together.
PENDING = {"status": "pending", "queue": DECODERS_QUEUE} | dict.fromkeys(
    ("queue_position", "due_ms", "live_at_ms")
)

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


class _Queued(NamedTuple):
    step_id: str
    core_start_ms: int
    position: int


class TaskQueue:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._added: dict[str, list[_Queued]] = {}  # by queue
        self._changes: dict[tuple[str, int], dict[str, Any]] = {}

    def join(self, step: StepState, core_start_ms: int, is_new: bool = True) -> dict[str, Any]:
        """Return the columns that queue a task, so that a new one's row is written only once."""
        self._state.ready_step(step)
        self._state.tx.wakes.add(CALLS_SIGNAL if step.spec.type == "endpoint" else TASKS_SIGNAL)
        added = self._added.setdefault(queue := self._queue_of(step), [])
        position = 1 + (added[-1].position if added else self._last_position(queue))
        added.append(_Queued(step.id, core_start_ms, position))
        queued = {"status": "ready", "queue": queue, "queue_position": position, "due_ms": None}
        return queued | (self._liveness(step) if is_new else {})

    def add(self, step: StepState, core_start_ms: int, is_new: bool = True) -> None:
        """Queue a task that has a row."""
        self._changes[step.id, core_start_ms] = self.join(step, core_start_ms, is_new)

    def save(self) -> None:
        """Write what is left to write. Earlier media goes first, whichever step it is for."""
        for added in self._added.values():
            in_order = sorted(added, key=attrgetter("core_start_ms"))
            for task, place in zip(in_order, added, strict=True):
                if task is not place:
                    changes = self._changes.setdefault((task.step_id, task.core_start_ms), {})
                    changes["queue_position"] = place.position
        if self._state.is_open:
            self._state.tx.update_each(tasks, self._changes.items())

    def _liveness(self, step: StepState) -> dict[str, Any]:
        """Mark the windows that may pass others: at a decoder, only those of fresh media."""
        now_ms, file = self._state.tx.now_ms, self._state.file
        is_fresh = now_ms - (file.advanced_at_ms or 0) < _FRESH_MS
        is_live = step.spec.shape and not self._state.run.batch_id
        may_pass = is_live and (is_fresh or step.spec.type == "endpoint")
        return {"live_at_ms": now_ms if may_pass else None}

    def _last_position(self, queue: str) -> int:
        """Return the position after which the run's next task goes in that queue."""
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
        return max(each or first for each in positions)

    def _queue_of(self, step: StepState) -> str:
        if step.spec.type == "python":
            return functions.queue_of(step.spec.options["function"])
        return self._state.endpoint_id_of(step) if step.spec.type == "endpoint" else DECODERS_QUEUE
