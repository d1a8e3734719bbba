"""Exact conversion between a track's ticks and the file's milliseconds."""

from typing import NamedTuple


def divide_to_nearest(dividend: int, divisor: int) -> int:
    """Divide and round. Halves go up, so times a whole number of units apart stay so."""
    return (2 * dividend + divisor) // (2 * divisor)


class TrackClock(NamedTuple):
    """Media time is `ticks * scale + offset`, in units of which `rate` make a second."""

    rate: int
    scale: int
    offset: int

    def to_ms(self, ticks: int) -> int:
        return divide_to_nearest((ticks * self.scale + self.offset) * 1000, self.rate)

    def last_tick_by(self, time_ms: int) -> int:
        """Return the last tick at or before that time."""
        return (time_ms * (self.rate // 1000) - self.offset) // self.scale

    def distance(self, ticks: int, time_ms: int) -> int:
        """Return how far apart the two are, in this clock's units."""
        return abs(ticks * self.scale + self.offset - time_ms * (self.rate // 1000))

    @property
    def zero_tick(self) -> int:
        """Return the tick nearest to media time zero."""
        return divide_to_nearest(-self.offset, self.scale)
