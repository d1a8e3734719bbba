"""Ids that sort by age (UUID version 7), so that "newest first" needs no second column."""

import secrets
import threading
import time
import uuid

_lock = threading.Lock()
_last_tick = 0


def new_id() -> str:
    global _last_tick
    with _lock:
        # 4096 ticks a millisecond, and never the same one twice in a process.
        tick = _last_tick = max(time.time_ns() * 4096 // 1_000_000, _last_tick + 1)
    time_and_version = (tick >> 12) << 16 | 7 << 12 | tick & 0xFFF
    return str(uuid.UUID(int=time_and_version << 64 | 2 << 62 | secrets.randbits(62)))
