"""A track's stored samples, pulled from the worker as they are needed."""

import os
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple, Protocol

from cachetools import LRUCache

from fragline.mp4.movie import OPEN_END
from stepruntime.errors import StepError
from stepruntime.process.protocol import TrackJob, WantSegments
from store.blobs import Item
from store.media.samples import Segment, canonical_run

_OPEN_BLOBS = 32
_FIRST_PAGE_SEGMENTS = 16


class ParentChannel(Protocol):
    def ask(self, question: object) -> Any: ...

    def open_blob(self, item: Item) -> int:
        """Verify an item, open its blob, and return its file descriptor."""

    def note_progress(self) -> None: ...

    def tell(self, notice: str) -> None:
        """Put a notice in the server's log."""

    def busy(self, limit_s: float = inf) -> AbstractContextManager[None]:
        """Show life during a call that reports no progress. Past the limit it counts as hung."""


class TimedSample(NamedTuple):
    """Times are in the track's ticks."""

    start: int
    number: int  # in decode order
    end: int
    pts: int  # `start`, before an edit or an overlap hid its beginning
    is_shown: bool
    is_keyframe: bool
    description: int
    segment: Segment
    offset: int
    size: int
    shown_until: int = OPEN_END  # where the edit that shows it ends

    def within(self, start: int, end: int) -> "TimedSample":
        """Return the sample as an edit from `start` to `end` shows it."""
        is_shown = self.is_shown and self.start < end and (self.end > start or self.start >= start)
        start, until = max(self.start, start), min(self.end, end)
        return self._replace(start=start, end=until, is_shown=is_shown, shown_until=end)


CodedPicture = TimedSample


class SampleSource:
    def __init__(self, track_job: TrackJob, parent: ParentChannel) -> None:
        self.track_job = track_job
        self.gaps: list[tuple[int, int]] = []  # in order, as far as `samples` has come
        self.next_start: int | None = None  # of what follows, once `samples` has stopped short
        self._parent = parent
        self._parts = sorted(track_job.track.edits.parts)
        self._part_ends = list(accumulate((part.end for part in self._parts), max))
        self._descriptors = LRUCache[Item, int](_OPEN_BLOBS)
        self._one_reader = threading.Lock()  # or one could close what another reads

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def samples(self, last_tick: float = inf) -> Iterator[TimedSample]:
        """Yield samples in decode order, until none that follows can be shown by that tick."""
        has_keyframe, can_show = self.track_job.track.kind == "audio", False
        for segment in self._segments():
            if segment.gap_from is not None:
                self.gaps.append((segment.gap_from, segment.presentation_start))
            earliest = segment.decode_time + self.track_job.least_composition_offset
            if earliest > last_tick and can_show:
                self.next_start = segment.presentation_start
                return
            for sample in map(self._trimmed, self._samples_of(segment)):
                has_keyframe |= sample.is_keyframe
                can_show |= has_keyframe and sample.is_shown
                yield sample

    def data(self, sample: TimedSample) -> bytes:
        slices = sample.segment.slices(sample.offset, sample.size)
        return b"".join([self._read(*each) for each in slices])

    def _read(self, item: Item, offset: int, size: int) -> bytes:
        self._parent.note_progress()
        with self._one_reader:
            if (descriptor := self._descriptors.get(item)) is None:
                if len(self._descriptors) == _OPEN_BLOBS:
                    os.close(self._descriptors.popitem()[1])
                descriptor = self._descriptors[item] = self._parent.open_blob(item)
            data = os.pread(descriptor, size, item.extent.offset + offset)
        if len(data) < size:
            raise StepError("media_missing", f"The stored blob of {item.name} is cut short.")
        return data

    def _segments(self) -> Iterator[Segment]:
        job = self.track_job
        numbers, first = job.segments, job.segments.start
        while first < numbers.stop:
            # Pages grow, as most windows need only a few segments.
            end = min(first + max(_FIRST_PAGE_SEGMENTS, first - numbers.start), numbers.stop)
            page = self._parent.ask(WantSegments(job.file_id, job.track.id, first, end))
            yield from page
            first += len(page)

    def _trimmed(self, sample: TimedSample) -> TimedSample:
        """Hide what the edit list leaves out. Only older stored files have several parts."""
        if not self._parts:
            return sample
        number = min(bisect_right(self._part_ends, sample.pts), len(self._parts) - 1)
        return sample.within(self._parts[number].start, self._part_ends[number])

    def _samples_of(self, segment: Segment) -> Iterator[TimedSample]:
        box = b"".join([self._read(*each) for each in segment.box])
        run = canonical_run(box, segment, self.track_job.movie)
        times = zip(run.presentation_times(segment.decode_time), run.samples(), strict=True)
        for number, (pts, sample) in enumerate(times, segment.samples_before):
            start = pts if segment.shown_from is None else max(pts, segment.shown_from)
            end = pts + sample.duration
            yield TimedSample(
                start=start,
                number=number,
                end=end,
                pts=pts,
                is_shown=end > start or start == pts,
                is_keyframe=sample.is_keyframe,
                description=sample.description,
                segment=segment,
                offset=sample.offset,
                size=sample.size,
            )
