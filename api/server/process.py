"""Settings of the process that a busy server needs, and that its user should not have to know."""

import gc
import resource
from contextlib import suppress

_OPEN_FILES = 65_536
_OBJECTS_PER_COLLECTION = 20_000
_REUSED_BYTES = 32 << 20


def allow_many_connections() -> None:
    # The usual soft limit of 1024 open files would be reached before the CPU's.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError):  # macOS has a lower ceiling of its own
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def tune_memory() -> None:
    """Tune the garbage collector and the allocator. Call this once all is imported."""
    # Looking again and again through those objects would stall every request.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # Once it has freed a block this large, glibc keeps twice as much for reuse. Until then, the
    # pages of each body come from the kernel, and go back to it.
    bytes(_REUSED_BYTES // 2)
