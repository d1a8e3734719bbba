"""An event loop on a fake clock, with no threads, so that a seed decides everything."""

import asyncio
import secrets
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from store import ids

_EPOCH_S = 4_000_000_000  # after the real times of the files that it writes


class FakeClockLoop(asyncio.BaseEventLoop):
    """Where a real loop would sleep, it moves its clock."""

    def __init__(self):
        super().__init__()
        self._now_s = 0.0
        self._selector = SimpleNamespace(select=self._pass_time)

    def time(self):
        return self._now_s

    def _pass_time(self, seconds):
        assert seconds is not None, "Everything waits, and no timer is set."
        self._now_s += seconds

    def _process_events(self, _):
        """It has no sockets."""

    def _write_to_self(self):
        """No other thread can need to wake it."""


@contextmanager
def fake_clock_loop(rng):
    """With the clocks and the ids that Fragline draws tied to it."""
    loop = FakeClockLoop()
    with ExitStack() as stack:
        stack.callback(loop.close)
        for owner, name, fake in (
            (time, "monotonic", loop.time),
            (time, "time_ns", lambda: _EPOCH_S * 10**9 + round(loop.time() * 1e9)),
            (secrets, "randbits", rng.getrandbits),
            (secrets, "token_hex", lambda count: rng.randbytes(count).hex()),
            (ids, "_last_tick", 0),
        ):
            stack.enter_context(patch.object(owner, name, fake))
        yield loop
