"""Gives ready tasks their turn, in the decoders' lane or in their endpoint's.

Workers take the lowest turn. A run's tasks get turns one apart, counted from the head of the lane,
so runs alternate: none waits for another's whole backlog. A batch's runs come after all others.
"""

from sqlalchemy import bindparam, func, select

from scheduler.state import RunState, StepState
from store.tables import tasks
from store.tasks import BACKLOG_TURNS, CALLS_SIGNAL, DECODERS_LANE, TASKS_SIGNAL

_IS_QUEUED = tasks.c.turn.is_not(None) & (tasks.c.lane == bindparam("lane"))
_TURNS = select(
    select(func.min(tasks.c.turn))
    .where(_IS_QUEUED, tasks.c.turn >= bindparam("first"), tasks.c.turn < bindparam("end"))
    .scalar_subquery(),
    select(func.max(tasks.c.turn))
    .where(_IS_QUEUED, tasks.c.run_id == bindparam("run_id"))
    .scalar_subquery(),
)


class TaskQueue:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._added: dict[str, list[tuple[int, str]]] = {}  # by lane

    def add(self, step: StepState, core_start_ms: int) -> None:
        self._state.ready_step(step)
        lane = step.spec.options.get("endpoint_id", DECODERS_LANE)
        self._added.setdefault(lane, []).append((core_start_ms, step.id))

    def save(self) -> None:
        """Earlier media goes first, whichever step it is for."""
        tx, run = self._state.tx, self._state.run
        first = BACKLOG_TURNS if run.batch_id else 0
        for lane, added in self._added.items() if self._state.is_open else ():
            turns = tx.one(_TURNS, lane=lane, run_id=run.id, first=first, end=first + BACKLOG_TURNS)
            last_turn = max(turn or first for turn in turns)
            queued = {"status": "ready", "lane": lane, "due_ms": None}
            numbered = enumerate(sorted(added), last_turn + 1)
            tx.update_each(
                tasks,
                (((step_id, at_ms), queued | {"turn": n}) for n, (at_ms, step_id) in numbered),
            )
            tx.wakes.add(TASKS_SIGNAL if lane == DECODERS_LANE else CALLS_SIGNAL)
