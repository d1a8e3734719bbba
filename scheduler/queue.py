"""Gives ready tasks their turn.

Workers take the lowest turn. A run's tasks get turns one apart, counted from the head of the queue,
so runs alternate: a live stream waits for one task of each other run, never for a whole backlog.
"""

from sqlalchemy import bindparam, func, select

from scheduler.state import RunState, StepState
from store.tables import tasks
from store.tasks import TASKS_SIGNAL

_IS_QUEUED = tasks.c.turn.is_not(None)
_TURNS = select(
    select(func.min(tasks.c.turn)).where(_IS_QUEUED).scalar_subquery(),
    select(func.max(tasks.c.turn))
    .where(_IS_QUEUED, tasks.c.run_id == bindparam("run_id"))
    .scalar_subquery(),
)


class TaskQueue:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._added: list[tuple[int, str]] = []

    def add(self, step: StepState, core_start_ms: int) -> None:
        self._state.ready_step(step)
        self._added.append((core_start_ms, step.id))

    def save(self) -> None:
        """Earlier media goes first, whichever step it is for."""
        if not self._added or not self._state.is_open:
            return
        tx = self._state.tx
        last_turn = max(turn or 0 for turn in tx.one(_TURNS, run_id=self._state.run.id))
        for turn, (core_start_ms, step_id) in enumerate(sorted(self._added), last_turn + 1):
            tx.update(tasks, step_id, core_start_ms, status="ready", turn=turn, due_ms=None)
        tx.wakes.add(TASKS_SIGNAL)
