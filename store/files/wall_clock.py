"""What time of day it was at each point of a file. No I/O and no clock of its own."""

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import Any, Self

from fragline.mp4.verify import ReferenceTime
from fragline.timeline import Timeline

TOLERANCE_MS = 1000
MAX_ANCHORS = 256

_FROM_1904_TO_1970_S = 2_082_844_800
_FROM_1900_TO_1970_MS = 2_208_988_800_000
_NTP_ERA_MS = 1000 << 32
# A camera that does not know the time writes zero, or the time since it was switched on.
_BELIEVABLE_MS = range(946_684_800_000, 7_258_118_400_000)  # 2000 to 2200
_FURTHEST_REFERENCE_MS = 3_600_000


class ClockSource(IntEnum):
    """A later one replaces an earlier one. The numbers are stored."""

    NONE = 0
    ENDED = 1  # the sender's word for when the recording ended
    HEADER = 2  # the creation time in the file
    ARRIVAL = 3
    TOLD = 4
    PRFT = 5


@dataclass
class WallClock:
    source: int = ClockSource.NONE
    anchors: list[tuple[int, int]] = field(default_factory=list)  # media time and time of day
    told_ms: int | None = None
    ended_ms: int | None = None
    waiting: list[ReferenceTime] = field(default_factory=list)  # the init's, until samples come

    @classmethod
    def of(cls, told_ms: int | None) -> Self:
        clock = cls(told_ms=told_ms)
        if told_ms is not None:
            clock.note(ClockSource.TOLD, 0, told_ms)
        return clock

    @classmethod
    def load(cls, stored: dict[str, Any] | None) -> Self:
        clock = cls(**stored or {})
        clock.anchors = [(media_ms, at_ms) for media_ms, at_ms in clock.anchors]
        clock.waiting = [ReferenceTime(*each) for each in clock.waiting]
        return clock

    def columns(self, end_ms: int) -> dict[str, Any]:
        """Return the clock's columns for a file whose media reaches that far."""
        stored = vars(self) | {
            "anchors": [*self.anchors],
            "waiting": [list(each) for each in self.waiting],
        }
        if not self.anchors:
            return {"clock": stored if self.ended_ms or self.waiting else None}
        start_ms = self.recorded_ms(0)
        until_ms = max(self.recorded_ms(end_ms), start_ms + 1)
        return {"clock": stored, "recorded_at_ms": start_ms, "recorded_until_ms": until_ms}

    def at_ms(self, media_ms: int) -> int:
        anchor_ms, at_ms = next(a for a in reversed(self.anchors) if a[0] <= max(media_ms, 0))
        return at_ms + media_ms - anchor_ms

    def recorded_ms(self, media_ms: int) -> int:
        """Return when a point was recorded, counted from the start that the sender told, if any."""
        moved_ms = 0 if self.told_ms is None else self.told_ms - self.at_ms(0)
        return self.at_ms(media_ms) + moved_ms

    def note(self, source: ClockSource, media_ms: int, at_ms: int) -> None:
        if source > self.source:
            self.source, self.anchors = source, [(0, max(0, at_ms - media_ms))]
        elif (
            source == self.source
            and media_ms > self.anchors[-1][0]
            and abs(at_ms - self.at_ms(media_ms)) > TOLERANCE_MS
        ):
            self.anchors.append((media_ms, at_ms))
            if len(self.anchors) > MAX_ANCHORS:
                self._forget_least_anchor()

    def note_end(self, end_ms: int) -> None:
        if self.ended_ms is not None and self.ended_ms in _BELIEVABLE_MS:
            self.note(ClockSource.ENDED, end_ms, self.ended_ms)

    def note_header(self, created_s: int) -> None:
        """Note the header's creation time. Some cameras count from 1970 in place of 1904."""
        since_1970_s = created_s - _FROM_1904_TO_1970_S * (created_s >= _FROM_1904_TO_1970_S)
        if since_1970_s * 1000 in _BELIEVABLE_MS:
            self.note(ClockSource.HEADER, 0, since_1970_s * 1000)

    def note_references(self, times: list[ReferenceTime], timeline: Timeline, now_ms: int) -> None:
        """Note `prft` times. `timeline` has just taken the samples that they speak of."""
        if not timeline.shows_anything:
            self.waiting = (self.waiting + times)[-1:]
            return
        times, self.waiting = self.waiting + times, []
        for track_id, ticks, ntp_ms in times:
            at_ms = ntp_ms - _FROM_1900_TO_1970_MS
            if at_ms + _NTP_ERA_MS <= now_ms + TOLERANCE_MS:  # NTP starts again in 2036
                at_ms += _NTP_ERA_MS
            if (track := timeline.tracks.get(track_id)) and at_ms in _BELIEVABLE_MS:
                media_ms = timeline.clock(track_id).to_ms(ticks + track.shift)
                if abs(media_ms - timeline.end_ms) <= _FURTHEST_REFERENCE_MS:
                    self.note(ClockSource.PRFT, media_ms, at_ms)

    def _forget_least_anchor(self) -> None:
        steps_ms = [abs(b[1] - b[0] - a[1] + a[0]) for a, b in pairwise(self.anchors[:-1])]
        del self.anchors[1 + steps_ms.index(min(steps_ms))]
