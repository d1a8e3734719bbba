"""Rules of the steady clock, which all stored times and deadlines go by. No I/O.

The steady clock starts at the time of day, and then counts only time that is known to have passed.
When the wall clock is stepped, the steady clock runs on, and the new difference is recorded.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

TOLERANCE_MS = 1000  # a smaller change of the wall clock is drift, and is followed
MARK_EVERY_MS = 10_000
LONGEST_TRUSTED_GAP_MS = 15_000  # over `MARK_EVERY_MS`, so no stored time is later than a restart
MAX_STEPS = 512  # a query by time of day may have a condition for each


class ClockStep(NamedTuple):
    """From this steady time on, the wall clock was `offset_ms` ahead of the steady clock."""

    from_ms: int
    offset_ms: int


class Uptime(NamedTuple):
    boot_id: str
    up_ms: int


class Mark(NamedTuple):
    """The steady time that a running process last stored, with its machine's uptime."""

    steady_ms: int
    last_step: ClockStep
    uptime: Uptime | None


def resumed_ms(mark: Mark, wall_ms: int, uptime: Uptime | None) -> int:
    """Return the steady time for a process that was not running when `mark` was stored.

    Only the same machine's uptime proves that time has passed. After a reboot, a long gap on the
    wall clock may be downtime or a wrong clock, so it is not counted.
    """
    if uptime and mark.uptime and uptime.boot_id == mark.uptime.boot_id:
        gap_ms = uptime.up_ms - mark.uptime.up_ms
        if gap_ms >= 0:
            return mark.steady_ms + gap_ms
    gap_ms = wall_ms - mark.last_step.offset_ms - mark.steady_ms
    is_trusted = -TOLERANCE_MS <= gap_ms <= LONGEST_TRUSTED_GAP_MS
    return mark.steady_ms + (gap_ms if is_trusted else LONGEST_TRUSTED_GAP_MS)


def offset_at(steps: Sequence[ClockStep], steady_ms: int) -> int:
    """Return how far the wall clock was ahead at a steady time, past or future."""
    count = bisect_right(steps, steady_ms, key=lambda step: step.from_ms)
    return steps[count - 1].offset_ms if count else 0


def with_step(steps: Sequence[ClockStep], step: ClockStep) -> list[ClockStep]:
    """Return `steps` with a new last one. Past `MAX_STEPS`, the smallest step is forgotten."""
    kept = [each for each in steps if each.from_ms < step.from_ms]
    if len(kept) >= MAX_STEPS:
        offsets_ms = [0, *(each.offset_ms for each in kept)]
        sizes_ms = [abs(after - before) for before, after in pairwise(offsets_ms)]
        del kept[sizes_ms.index(min(sizes_ms))]
    return [*kept, step]


def steady_spans(steps: Sequence[ClockStep], shown: range) -> list[range]:
    """Return the spans of steady time during which the wall clock was within `shown`."""
    spans: list[range] = []
    starts_ms = [step.from_ms for step in steps]
    offsets_ms = [0, *(step.offset_ms for step in steps)]
    for from_ms, until_ms, offset_ms in zip(
        [None, *starts_ms], [*starts_ms, None], offsets_ms, strict=True
    ):
        start_ms, stop_ms = shown.start - offset_ms, shown.stop - offset_ms
        start_ms = start_ms if from_ms is None else max(start_ms, from_ms)
        stop_ms = stop_ms if until_ms is None else min(stop_ms, until_ms)
        if start_ms < stop_ms:
            is_joined = spans and spans[-1].stop == start_ms
            spans.append(range(spans.pop().start if is_joined else start_ms, stop_ms))
    return spans
