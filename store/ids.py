"""Ids that sort by age (UUID version 7), so that "newest first" needs no second column."""

import secrets
import threading
import uuid

from store.clock.times import SteadyClock, process_clock

_lock = threading.Lock()
_last_tick = 0
_last_clock: SteadyClock | None = None


def new_id() -> str:
    """Return an id that holds the steady time, so a step of the wall clock keeps ids in order."""
    global _last_tick, _last_clock
    with _lock:
        if (clock := process_clock()) is not _last_clock:
            _last_tick, _last_clock = 0, clock
        # 4096 ticks a millisecond, and never the same one twice in a process.
        tick = _last_tick = max(clock.now_ns() * 4096 // 1_000_000, _last_tick + 1)
    time_and_version = (tick >> 12) << 16 | 7 << 12 | tick & 0xFFF
    return str(uuid.UUID(int=time_and_version << 64 | 2 << 62 | secrets.randbits(62)))


def made_at_ms(id_: str) -> int | None:
    """Return the steady time at which `new_id` made an id, or None for any other text."""
    try:
        parsed = uuid.UUID(id_)
    except ValueError:
        return None
    return parsed.int >> 80 if parsed.version == 7 else None
