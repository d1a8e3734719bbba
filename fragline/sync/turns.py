"""What goes first on the link. Work gives way between two bodies, so no byte is sent twice."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple

_LOOK_EVERY_S = 0.1


class Priority(IntEnum):
    CONTROL = 0  # heartbeats, reports and questions, which are small and hold nothing up
    REQUEST = 1
    EVENT = 2
    REST = 3


class OvertakenError(Exception):
    """More urgent work needs the task that this upload is in. It resumes afterwards."""


class _Turn(NamedTuple):
    priority: Priority = Priority.CONTROL
    is_interrupted: Callable[[Priority], Awaitable[bool]] | None = None


_CONTROL = _Turn()
_turn = ContextVar("turn", default=_CONTROL)


def current_priority() -> Priority:
    return _turn.get().priority


class Turns:
    def __init__(self) -> None:
        self._counts = Counter[Priority]()

    @contextmanager
    def taking(
        self,
        priority: Priority,
        is_interrupted: Callable[[Priority], Awaitable[bool]] | None = None,
    ) -> Iterator[None]:
        """Send what is inside at that priority."""
        before = _turn.set(_Turn(priority, is_interrupted))
        self._counts[priority] += 1
        try:
            yield
        finally:
            self._counts[priority] -= 1
            _turn.reset(before)

    async def give_way(self) -> None:
        priority, is_interrupted = _turn.get()
        while True:
            if is_interrupted and await is_interrupted(priority):
                raise OvertakenError
            if not any(count for other, count in self._counts.items() if other < priority):
                return
            await asyncio.sleep(_LOOK_EVERY_S)
