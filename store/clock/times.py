"""This process's steady clock, and the times of day that the API shows for its readings."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Protocol

from store.clock.steady import ClockStep, offset_at, steady_spans


class SteadyClock(Protocol):
    steps: Sequence[ClockStep]

    def now_ns(self) -> int: ...


class _WallClock:
    """Stands in while no database is open."""

    steps: Sequence[ClockStep] = ()

    def now_ns(self) -> int:
        return time.time_ns()


_clocks: list[SteadyClock] = [_WallClock()]


def process_clock() -> SteadyClock:
    """Return the clock of the database that this process works on."""
    return _clocks[-1]


@contextmanager
def as_process_clock(clock: SteadyClock) -> Iterator[None]:
    _clocks.append(clock)
    try:
        yield
    finally:
        _clocks.remove(clock)


def time_of_day_ms(steady_ms: int) -> int:
    """Return what the wall clock showed, or will show, at a stored time."""
    return steady_ms + offset_at(process_clock().steps, steady_ms)


def stored_spans(times_of_day_ms: range) -> list[range]:
    """Return the spans of stored times that are shown as these times of day."""
    return steady_spans(process_clock().steps, times_of_day_ms)


def iso_time(steady_ms: int) -> str:
    """Format a time that came from `Database.clock` or `Transaction.now_ms`."""
    return iso_time_of_day(time_of_day_ms(steady_ms))


def iso_time_or_none(steady_ms: int | None) -> str | None:
    return None if steady_ms is None else iso_time(steady_ms)


@lru_cache(maxsize=16)  # all events of a transaction have one time
def iso_time_of_day(time_ms: int) -> str:
    """Format a time that is a time of day already, such as when a file was recorded."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_time_of_day_or_none(time_ms: int | None) -> str | None:
    return None if time_ms is None else iso_time_of_day(time_ms)
