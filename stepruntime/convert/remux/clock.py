"""The rules for timestamps: filling them in, joining clock resets, and ordering samples."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from fragline.mp4.verify import MAX_SAMPLE_S

MAX_STEP_BACK_S = 0.5
_MAX_REORDER_DEPTH = 16
_USUAL_FRAME_S = 1 / 25


class PacketTimes(NamedTuple):
    """What a container says about a packet."""

    pts_s: float | None
    dts_s: float | None
    duration_s: float | None
    is_keyframe: bool = True


class PacketPlace(NamedTuple):
    era: int  # how many clock resets came before
    time_s: float  # on that era's clock
    duration_s: float


@dataclass
class _Track:
    era: int
    dts_s: float | None = None
    next_s: float = 0.0  # when the next packet is due to be decoded
    lag_s: float = 0.0  # from decoding a keyframe to showing it
    recent_s: deque[float] = field(default_factory=lambda: deque(maxlen=_MAX_REORDER_DEPTH))
    reorder_depth: int = 0

    def time_of(self, stamp: PacketTimes) -> float:
        if stamp.pts_s is None:
            return (self.next_s if stamp.dts_s is None else stamp.dts_s) + self.lag_s
        if stamp.is_keyframe and stamp.dts_s is not None:
            self.lag_s = stamp.pts_s - stamp.dts_s
        return stamp.pts_s

    def usual_step_s(self) -> float:
        steps_s = [after - before for before, after in pairwise(sorted(set(self.recent_s)))]
        return median_low(steps_s) if steps_s else _USUAL_FRAME_S

    def steps_back(self, time_s: float, stamp: PacketTimes) -> bool:
        if time_s >= self.recent_s[-1] - MAX_STEP_BACK_S:
            return False
        # At a low frame rate, reordering alone goes back this far.
        if stamp.dts_s is None or self.dts_s is None:
            return stamp.is_keyframe
        return stamp.dts_s < self.dts_s - MAX_STEP_BACK_S


class Clock:
    """Places the packets of all tracks, given in the file's order."""

    def __init__(self) -> None:
        self._tracks: dict[int, _Track] = {}
        self._spans_s: list[dict[int, tuple[float, float]]] = [{}]  # by era, then by track
        self._now_s = 0.0  # in the newest era

    def place(self, index: int, stamp: PacketTimes) -> PacketPlace:
        track = self._tracks.get(index)
        if track is None:
            track = self._tracks[index] = _Track(len(self._spans_s) - 1, next_s=self._now_s)
        time_s = track.time_of(stamp)
        duration_s = min(stamp.duration_s or track.usual_step_s(), MAX_SAMPLE_S)
        if track.recent_s and (era := self._era_of(track, time_s, stamp)) != track.era:
            track.era = era
            track.recent_s.clear()
        if track.era == len(self._spans_s):
            self._spans_s.append({})
        if track.era == len(self._spans_s) - 1:
            self._now_s = time_s
        if track.recent_s and time_s < max(track.recent_s):
            track.reorder_depth = max(track.reorder_depth, sum(t > time_s for t in track.recent_s))
        track.recent_s.append(time_s)
        track.dts_s = stamp.dts_s
        track.next_s = (time_s - track.lag_s if stamp.dts_s is None else stamp.dts_s) + duration_s
        spans_s = self._spans_s[track.era]
        start_s, end_s = spans_s.get(index, (time_s, time_s))
        spans_s[index] = min(start_s, time_s), max(end_s, time_s + duration_s)
        return PacketPlace(track.era, time_s, duration_s)

    def _era_of(self, track: _Track, time_s: float, stamp: PacketTimes) -> int:
        # Tracks cross a reset one by one, and one that was silent may see no step at all.
        newest, step_s = len(self._spans_s) - 1, time_s - track.recent_s[-1]
        from_now_s = abs(time_s - self._now_s)
        if track.era < newest and from_now_s < abs(step_s):
            return newest
        if track.steps_back(time_s, stamp) or min(step_s, from_now_s) > MAX_SAMPLE_S:
            return newest if track.era < newest and from_now_s <= MAX_SAMPLE_S else newest + 1
        return track.era

    def reorder_depth(self, index: int) -> int:
        return self._tracks[index].reorder_depth

    def shifts_s(self) -> list[float]:
        """Return, for each era, the least shift with which no track overlaps its own past."""
        shifts_s: list[float] = []
        ends_s: dict[int, float] = {}
        for spans_s in self._spans_s:
            needs_s = (ends_s[i] - start_s for i, (start_s, _) in spans_s.items() if i in ends_s)
            shifts_s.append(max(needs_s, default=0.0))
            ends_s |= {i: end_s + shifts_s[-1] for i, (_, end_s) in spans_s.items()}
        return shifts_s


class SampleOrder:
    """Gives a track the rising decode times and distinct presentation times that MP4 needs.

    Decode times are the presentation times in order, `depth` samples late. A container's own are
    often missing or guessed.
    """

    def __init__(self, depth: int, lowest_pts: int, duration: int) -> None:
        self._waiting = [lowest_pts - count * duration for count in range(depth, 0, -1)]
        self._last_dts: int | None = None

    def next(self, pts: int) -> tuple[int, int]:
        """Return the next sample's decode and presentation times, in ticks."""
        if self._last_dts is not None:
            pts = max(pts, self._last_dts + 1)
        while pts in self._waiting:
            pts += 1
        self._last_dts = heapq.heappushpop(self._waiting, pts)
        return self._last_dts, pts
