"""What time of day it was at each point of a file. No I/O and no clock of its own."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

from fragline.mp4.verify import ReferenceTime
from fragline.timeline import Timeline
from store.files.clock_clues import RANKS, ClockSource, Clues
from store.telemetry.formats.headers import HeaderFacts
from store.telemetry.readings import BELIEVABLE_MS, FROM_1904_TO_1970_S

TOLERANCE_MS = 1000
MAX_ANCHORS = 256

_FROM_1900_TO_1970_MS = 2_208_988_800_000
_NTP_ERA_MS = 1000 << 32
_FURTHEST_REFERENCE_MS = 3_600_000


@dataclass
class WallClock:
    source: int = ClockSource.NONE
    anchors: list[tuple[int, int]] = field(default_factory=list)  # media time and time of day
    told_ms: int | None = None
    ended_ms: int | None = None
    waiting: list[ReferenceTime] = field(default_factory=list)  # the init's, until samples come
    clues: Clues = field(default_factory=Clues)
    is_unsettled: bool = False  # even if its clues are the same
    _settled: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, told_ms: int | None, clues: Clues, ended_ms: int | None) -> Self:
        clock = cls(told_ms=told_ms, clues=clues)
        clock.note_end(ended_ms)
        if told_ms is not None:
            clock.note(ClockSource.TOLD, 0, told_ms)
        return clock

    @classmethod
    def load(cls, stored: dict[str, Any] | None) -> Self:
        fields = dict(stored or {})
        clues = fields.pop("clues", {})
        clock = cls(**fields, clues=Clues(**clues), _settled=clues)
        clock.anchors = [(media_ms, at_ms) for media_ms, at_ms in clock.anchors]
        clock.waiting = [ReferenceTime(*each) for each in clock.waiting]
        if clock.source == ClockSource.HEADER and not clues:  # as the first release stored it
            clock.clues.header_ms = clock.anchors[0][1]
        return clock

    def columns(self, end_ms: int) -> dict[str, Any]:
        """Return the clock's columns for a file whose media reaches that far."""
        clues = self.clues
        stored = {
            "source": int(self.source),
            "anchors": [list(each) for each in self.anchors],
            "told_ms": self.told_ms,
            "ended_ms": self.ended_ms,
            "waiting": [list(each) for each in self.waiting],
            "clues": self._known_clues,
        }
        columns = {
            "clock": stored if any(stored.values()) else None,
            "camera_ms": (camera_ms := clues.camera_ms),
            "has_local_time": clues.local_ms is not None,
            "shown_at_ms": camera_ms and clues.satellite_ms,
        }
        if not self.anchors:
            return columns
        start_ms = self.recorded_ms(0)
        until_ms = max(self.recorded_ms(end_ms), start_ms + 1)
        span = {"recorded_at_ms": start_ms, "recorded_until_ms": until_ms}
        return columns | span | {"filed_at_ms": start_ms}

    @property
    def _known_clues(self) -> dict[str, Any]:
        return {n: v for n, v in vars(self.clues).items() if v is not None and v is not False}

    @property
    def has_new_clues(self) -> bool:
        return self.is_unsettled or self._known_clues != self._settled

    def settle(self) -> None:
        """Go by the best of the clues, unless something better than any of them is known."""
        self._settled, self.is_unsettled = self._known_clues, False
        is_open = RANKS[self.source] <= RANKS[ClockSource.CREATION_DATE]
        is_by_log = self.source == ClockSource.SATELLITE and not self.clues.satellite_ms
        if (is_open or is_by_log) and (best := self.clues.best(self.ended_ms)):
            self.source, self.anchors = best[0], [(0, max(0, best[1] + self.clues.skipped_ms))]

    def edit(self, start_ms: int) -> None:
        """Move the whole clock so that it starts then, and keep it so."""
        moved_ms = start_ms - self.at_ms(0) if self.anchors else 0
        self.anchors = [(ms, max(0, at + moved_ms)) for ms, at in self.anchors] or [(0, start_ms)]
        self.source, self.told_ms = ClockSource.EDITED, start_ms

    def media_ms(self, recorded_ms: int) -> int:
        """Return the media time at which that moment was recorded."""
        at_ms = recorded_ms - self.recorded_ms(0) + self.at_ms(0)
        number = sum(each_ms <= at_ms for _, each_ms in self.anchors[1:])
        media_ms = self.anchors[number][0] + at_ms - self.anchors[number][1]
        # A time-lapse passes over some moments.
        return min([media_ms, *(next_ms for next_ms, _ in self.anchors[number + 1 : number + 2])])

    def at_ms(self, media_ms: int) -> int:
        anchor_ms, at_ms = next(a for a in reversed(self.anchors) if a[0] <= max(media_ms, 0))
        return at_ms + media_ms - anchor_ms

    def recorded_ms(self, media_ms: int) -> int:
        """Return when a point was recorded, counted from the start that the sender told, if any."""
        moved_ms = 0 if self.told_ms is None else self.told_ms - self.at_ms(0)
        return self.at_ms(media_ms) + moved_ms

    @property
    def offsets_ms(self) -> list[tuple[int, int]]:
        """Return from which media times on `recorded_ms` adds how much."""
        return [(media_ms, self.recorded_ms(media_ms) - media_ms) for media_ms, _ in self.anchors]

    def note(self, source: ClockSource, media_ms: int, at_ms: int) -> None:
        if RANKS[source] > RANKS[self.source]:
            self.source, self.anchors = source, [(0, max(0, at_ms - media_ms))]
        elif (
            source == self.source
            and media_ms > self.anchors[-1][0]
            and abs(at_ms - self.at_ms(media_ms)) > TOLERANCE_MS
        ):
            self.anchors.append((media_ms, at_ms))
            if len(self.anchors) > MAX_ANCHORS:
                self._forget_least_anchor()

    def note_arrival(self, span_ms: range, now_ms: int) -> None:
        """Note that a live push has just brought that span of the media."""
        at_ms, follows_ms = now_ms - len(span_ms), self.clues.follows_ms
        # A backlog comes faster than it was recorded, and would begin before the file before it.
        if self.source != ClockSource.ARRIVAL and follows_ms and follows_ms < now_ms:
            at_ms = max(at_ms, follows_ms + 1 + span_ms.start)
        self.note(ClockSource.ARRIVAL, span_ms.start, at_ms)

    def note_end(self, ended_ms: int | None) -> None:
        if ended_ms is not None and ended_ms in BELIEVABLE_MS and not self.clues.excerpt_ms:
            self.ended_ms = ended_ms

    def note_length(self, length_ms: int) -> None:
        """Note a sealed file's length. Its neighbours may also have learnt something by now."""
        self.clues.length_ms = self.clues.length_ms if self.clues.excerpt_ms else length_ms
        self.is_unsettled = True

    def note_header(self, created_s: int) -> None:
        """Note the header's creation time. Some cameras count from 1970 in place of 1904."""
        since_1970_s = created_s - FROM_1904_TO_1970_S * (created_s >= FROM_1904_TO_1970_S)
        if since_1970_s * 1000 in BELIEVABLE_MS and not self.clues.excerpt_ms:
            self.clues.header_ms = since_1970_s * 1000

    def note_facts(self, facts: HeaderFacts) -> None:
        if (clues := self.clues).excerpt_ms:  # whose header is its device's, and not the camera's
            return
        clues.header_is_utc, clues.header_is_end = facts.is_utc, facts.is_end
        clues.header_is_local |= facts.is_local
        clues.zoned_ms, clues.length_ms = facts.zoned_ms, facts.length_ms or clues.length_ms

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
            if (track := timeline.tracks.get(track_id)) and at_ms in BELIEVABLE_MS:
                media_ms = timeline.clock(track_id).to_ms(ticks + track.shift)
                if abs(media_ms - timeline.end_ms) <= _FURTHEST_REFERENCE_MS:
                    self.note(ClockSource.PRFT, media_ms, at_ms)

    def _forget_least_anchor(self) -> None:
        steps_ms = [abs(b[1] - b[0] - a[1] + a[0]) for a, b in pairwise(self.anchors[:-1])]
        del self.anchors[1 + steps_ms.index(min(steps_ms))]
