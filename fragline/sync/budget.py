"""A calendar month's bytes on the link, and how many of them each kind of work may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, tzinfo

from fragline.client.meter import most_cost_bytes
from fragline.errors import FraglineError
from fragline.sync.ledger import Ledger
from fragline.sync.turns import Priority, current_priority

_MOST_FOR_HEARTBEATS_BYTES = 50_000_000
_NOTED_AHEAD_BYTES = 32 << 10  # so that a heartbeat need not write to a device's flash
_FIRST_REAL_MONTH = "2026-01"  # a device with no clock of its own starts earlier


class OverBudgetError(FraglineError):
    """It does not fit what is left of the month's budget."""


def ceiling_bytes(limit_bytes: int, priority: Priority) -> int:
    """Return how much of the month may be used once work of that priority is done."""
    if priority is Priority.CONTROL:
        return limit_bytes
    if priority is Priority.REQUEST:
        return limit_bytes - min(limit_bytes // 20, _MOST_FOR_HEARTBEATS_BYTES)
    return limit_bytes * 4 // 5


class Budget:
    """Bytes are noted in the ledger before they are sent, so a power cut forgets none."""

    def __init__(self, ledger: Ledger, limit_bytes: int | None, zone: tzinfo) -> None:
        self.limit_bytes = limit_bytes
        self._ledger, self._zone = ledger, zone
        noted: tuple[str, int] = ledger.fact("month") or ("", 0)
        self._month, self._used_bytes = noted
        self._noted_bytes, self._reserved_bytes = self._used_bytes, 0

    @property
    def month(self) -> str:
        now = datetime.now(self._zone)
        # A clock that steps back must not begin the count anew, nor one that was ahead stop it.
        if (month := f"{now:%Y-%m}") > self._month:
            self._month, self._used_bytes = month, 0
            self._note(self._reserved_bytes)
        elif month >= _FIRST_REAL_MONTH and self._month > f"{now + timedelta(days=31):%Y-%m}":
            self._month = month
        return self._month

    @property
    def used_bytes(self) -> int:
        return self._used_bytes if self.month else 0  # asking for the month may begin a new one

    def fits(self, body_bytes: int, priority: Priority) -> bool:
        return self._has_room(most_cost_bytes(body_bytes) + body_bytes // 100, priority)

    @contextmanager
    def reserving(self, byte_count: int) -> Iterator[None]:
        if not self._has_room(self._reserved_bytes + byte_count, current_priority()):
            raise OverBudgetError(
                f"The budget of {self.limit_bytes:,} bytes has no room for it this month."
            )
        self._reserved_bytes += byte_count
        try:
            if (most_bytes := self.used_bytes + self._reserved_bytes) > self._noted_bytes:
                self._note(most_bytes + _NOTED_AHEAD_BYTES)
            yield
        finally:
            self._reserved_bytes -= byte_count

    def count(self, byte_count: int) -> None:
        self._used_bytes += byte_count

    def close(self) -> None:
        self._note(self.used_bytes)

    def _has_room(self, byte_count: int, priority: Priority) -> bool:
        limit_bytes = self.limit_bytes
        return limit_bytes is None or self.used_bytes + byte_count <= ceiling_bytes(
            limit_bytes, priority
        )

    def _note(self, byte_count: int) -> None:
        self._ledger.note_fact("month", [self._month, byte_count])
        self._noted_bytes = byte_count
