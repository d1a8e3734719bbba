"""Picks the picture that is on screen at each multiple of an interval."""

from bisect import bisect_right
from collections import defaultdict

from fragline.spans import Span
from stepruntime.decode.source import CodedPicture, SampleSource
from stepruntime.decode.video.decode_units import DecodeUnit


class Sampler:
    """A keyframe within `snap_ms` of a time stands for it, as that is cheaper to decode."""

    def __init__(self, source: SampleSource, span: Span, every_ms: int, snap_ms: int = 0) -> None:
        self.next_ms = -(-span[0] // every_ms) * every_ms
        self.times_by_picture: dict[int, list[int]] = defaultdict(list)  # until each is taken
        self._source, self._clock = source, source.track_job.clock
        self._end_ms, self._every_ms, self._snap_ms = span[1], every_ms, snap_ms

    def take_times(self, unit: DecodeUnit) -> list[int]:
        """Give a unit's pictures their times, and return those. Units come in order."""
        times_ms, until = [], self._end_of(unit) if unit.shown else None
        while until is not None and self.next_ms < self._end_ms:
            tick = self._clock.last_tick_by(self.next_ms)
            if tick >= until:
                break
            if not self._is_in_gap(tick):
                self.times_by_picture[self._best(unit, tick).number].append(self.next_ms)
                times_ms.append(self.next_ms)
            self.next_ms += self._every_ms
        return times_ms

    def wanted_of(self, unit: DecodeUnit) -> set[int]:
        return {each.number for each in unit.shown if each.number in self.times_by_picture}

    def _end_of(self, unit: DecodeUnit) -> int:
        # Its last picture stays until the next one, or ends with the video.
        last = unit.shown[-1]
        later = [each.start for each in unit.following if each.is_shown and each > last]
        next_start = min(later, default=None if unit.following else self._source.next_start)
        return max(each.end for each in unit.shown) if next_start is None else next_start

    def _is_in_gap(self, tick: int) -> bool:
        gaps = self._source.gaps
        position = bisect_right(gaps, tick, key=lambda gap: gap[0])
        return position > 0 and tick < gaps[position - 1][1]

    def _best(self, unit: DecodeUnit, tick: int) -> CodedPicture:
        """Return a keyframe that is near enough, or else the picture on screen."""
        position = bisect_right(unit.shown, tick, key=lambda picture: picture.start)
        reach = self._snap_ms * (self._clock.rate // 1000)
        near = [
            (distance, keyframe)
            for keyframe in (unit.feed[0], *unit.following[:1])
            if keyframe.is_shown
            and (distance := self._clock.distance(keyframe.start, self.next_ms)) <= reach
        ]
        return min(near)[1] if near and reach else unit.shown[max(0, position - 1)]
