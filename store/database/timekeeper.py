"""Keeps a process's steady clock in agreement with the database and with the other processes."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import orjson
from sqlalchemy import bindparam, select

from store.clock.steady import (
    MARK_EVERY_MS,
    TOLERANCE_MS,
    ClockStep,
    Mark,
    Uptime,
    resumed_ms,
    with_step,
)
from store.clock.times import as_process_clock
from store.database.base import Database, Reader, Transaction, runs_on_loop
from store.database.schema import facts
from store.errors import StoreUnavailableError
from store.loops import keep_running

log = logging.getLogger(__name__)

LOOK_S = 0.5
CLOCK_FACTS = (_MARK := "clock", _STEPS := "clock_steps")

_JITTER_MS = 100
_NO_STEP = ClockStep(0, 0)
_FACT = select(facts.c.value).where(facts.c.name == bindparam("name"))
_LOCKED_FACT = _FACT.with_for_update()


class Timekeeper:
    """Counts time on the monotonic clock, and compares it with the wall clock twice a second.

    `wall_ms` reads the wall clock. A process that is not serving compares only once, at its start.
    """

    def __init__(
        self, database: Database, wall_ms: Callable[[Reader], int], is_serving: bool
    ) -> None:
        self.steps: Sequence[ClockStep] = ()
        self._database = database
        self._wall_ms = wall_ms
        self._is_serving = is_serving
        self._lead_ms = 0  # of the steady clock over the monotonic one
        self._is_set = False
        self._keeping: asyncio.Task[None] | None = None
        self._in_use = ExitStack()

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._lead_ms * 1_000_000

    def now_ms(self) -> int:
        return _monotonic_ms() + self._lead_ms

    async def start(self) -> None:
        if await self._database.read_inline(self._is_store_due):
            with suppress(StoreUnavailableError):  # a server must start on a full disk
                await self._store_mark()
        self._in_use.enter_context(as_process_clock(self))
        if self._is_serving:
            self._keeping = asyncio.create_task(keep_running("The clock", self._keep_time))

    async def stop(self) -> None:
        if self._keeping:
            self._keeping.cancel()
            await asyncio.wait([self._keeping])
        self._in_use.close()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(LOOK_S)
            if await self._database.read_inline(self._is_store_due):
                await self._store_mark()

    async def _store_mark(self) -> None:
        if steps := await self._database.write(self._write_mark):
            self.steps = steps

    def _is_store_due(self, reader: Reader) -> bool:
        mark = _parsed_mark(reader.value(_FACT, name=_MARK))
        is_stepped = self._compare(reader, mark) is not None
        is_stale = mark is None or self.now_ms() - mark.steady_ms >= MARK_EVERY_MS
        return is_stepped or (is_stale and self._is_serving)

    @runs_on_loop
    def _write_mark(self, tx: Transaction) -> list[ClockStep]:
        """Store the steady time and any new step. Return all steps if there is a new one."""
        tx.insert_missing(facts, [{"name": name, "value": "null"} for name in CLOCK_FACTS])
        mark, steps = _parsed_mark(tx.value(_LOCKED_FACT, name=_MARK)), []
        last_step = mark.last_step if mark else _NO_STEP
        if step := self._compare(tx, mark):  # again, as another process may have stored it
            steps = with_step(self.steps, step)
            tx.update(facts, _STEPS, value=_as_json(steps))
            jump_s = (step.offset_ms - last_step.offset_ms) / 1000
            message = "The clock moved by %+.0f s, which is not counted as time that has passed"
            tx.on_commit.append(lambda: log.info(message, jump_s))
        tx.update(facts, _MARK, value=_as_json(Mark(self.now_ms(), step or last_step, _uptime())))
        return steps

    def _compare(self, reader: Reader, mark: Mark | None) -> ClockStep | None:
        """Correct this clock's drift, or return the step that the wall clock has made."""
        if mark and mark.last_step != (self.steps[-1] if self.steps else _NO_STEP):
            stored = orjson.loads(reader.value(_FACT, name=_STEPS))
            self.steps = [ClockStep(*each) for each in stored or ()]
        before_ms, wall_ms, after_ms = _monotonic_ms(), self._wall_ms(reader), _monotonic_ms()
        # A mark from the future means that this machine was suspended while others ran.
        if not self._is_set or (mark and mark.steady_ms > self.now_ms() + _JITTER_MS):
            self._lead_ms = (resumed_ms(mark, wall_ms, _uptime()) if mark else wall_ms) - after_ms
            self._is_set = True
        offset_ms = mark.last_step.offset_ms if mark else 0
        read_at_ms = wall_ms - offset_ms - self._lead_ms  # between those two, if the clocks agree
        error_ms = read_at_ms - min(max(read_at_ms, before_ms), after_ms)
        if abs(error_ms) > TOLERANCE_MS:
            return ClockStep(self.now_ms(), offset_ms + error_ms)
        if abs(error_ms) > _JITTER_MS:
            self._lead_ms += error_ms
        return None


def _monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


def _uptime() -> Uptime | None:
    """Return this machine's uptime, where the system tells one boot from another, as Linux does."""
    with suppress(OSError):
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return Uptime(boot_id, time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000)
    return None


def _as_json(value: object) -> str:
    return orjson.dumps(value, default=list).decode()


def _parsed_mark(text: str | None) -> Mark | None:
    if (fields := orjson.loads(text or "null")) is None:
        return None
    steady_ms, last_step, uptime = fields
    return Mark(steady_ms, ClockStep(*last_step), uptime and Uptime(*uptime))
