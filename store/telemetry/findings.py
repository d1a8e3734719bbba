"""Telemetry on its way from a recording's bytes to its rows, and where on the timeline it falls."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from fragline.mp4.boxes import Box
from fragline.timeline import Timeline
from store.telemetry import formats
from store.telemetry.formats.headers import HeaderFacts, read_moov
from store.telemetry.readings import Readings

MAX_BOX_BYTES = 32 << 20


class TrackTime(NamedTuple):
    track_id: int
    ticks: int  # as written
    is_from_end: bool = False  # of the track, as a fragment need not say when it starts


def placer(timeline: Timeline, track_id: int) -> Callable[[TrackTime], int | None]:
    """Return what gives a time's media time, unless an edit list has ended the track before it."""
    track, to_ms = timeline.tracks[track_id], timeline.clock(track_id).to_ms
    end_ms = timeline.track_end_ms(track) if track.has_ended else math.inf

    def place(time: TrackTime) -> int | None:
        time_ms = to_ms(time.ticks + (track.decode_end if time.is_from_end else track.shift))
        return time_ms if time_ms < end_ms else None

    return place


@dataclass
class Findings:
    # Each with when it starts: on a track, or in milliseconds.
    timed: list[tuple[TrackTime | int, Readings]] = field(default_factory=list)
    # Records that lie between the samples, each with the time of the picture before it if known.
    blocks: list[tuple[TrackTime | None, Readings]] = field(default_factory=list)
    header: HeaderFacts | None = None

    def __bool__(self) -> bool:
        return bool(self.timed or self.blocks or self.header)

    def add_header(self, facts: HeaderFacts) -> None:
        self.header = facts if facts != HeaderFacts() else None
        self.timed += [(0, facts.place)] if facts.place else []

    def add_moov(self, moov: Box, length_ms: int = 0) -> None:
        facts = read_moov(moov)
        facts.length_ms = length_ms or None
        self.add_header(facts)
        for box in moov.children():
            if box.type == "uuid" and box.size <= MAX_BOX_BYTES:
                self.add_box(box.type, bytes(box.payload))

    def add_box(self, box_type: str, payload: bytes) -> None:
        if found := formats.read(formats.IN_BOXES[box_type], payload):
            self.timed.append((0, found))


def of_sidecar(name: str, data: bytes) -> Findings:
    readings = formats.read(formats.IN_SIDECARS.get(name.lower().rpartition(".")[2], ()), data)
    return Findings([(0, readings)] if readings else [])


class Pace(NamedTuple):
    """Where the last blocks fell. It is stored."""

    block_count: int = 0
    t_ms: int = -1
    at_ms: int | None = None  # the time that came with the one at `t_ms`


_MOST_DRIFT_MS = 5000
_LONGEST_STEP_MS = 3_600_000


def paced(pace: Pace, near_ms: int | None, at_ms: int | None) -> Pace:
    """Place the next block: by its own time, while that agrees with where it lies.

    A camera writes a block once its second is over. In a time-lapse, only the place holds.
    """
    t_ms = pace.block_count * 1000 if near_ms is None else max(0, near_ms) // 1000 * 1000
    if at_ms is not None and pace.at_ms is not None:
        by_time_ms = pace.t_ms + at_ms - pace.at_ms
        is_near = near_ms is None or abs(by_time_ms - near_ms) <= _MOST_DRIFT_MS
        if is_near and 0 <= by_time_ms - pace.t_ms <= _LONGEST_STEP_MS:
            return Pace(pace.block_count + 1, by_time_ms, at_ms)
        t_ms = pace.t_ms + 1000 if near_ms is None else near_ms
    return Pace(pace.block_count + 1, max(t_ms, pace.t_ms), at_ms)
