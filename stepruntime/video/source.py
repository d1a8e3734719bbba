"""A video track's stored samples, pulled from the worker as they are needed."""

import os
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from stepruntime.errors import StepError
from stepruntime.messages import VideoJob, WantBlob, WantSegments
from store.samples import Segment, canonical_run

_OPEN_BLOBS = 32


class Worker(Protocol):
    def ask(self, question: object) -> Any: ...

    def note_progress(self) -> None: ...


class Picture(NamedTuple):
    """One sample. Times are in the track's ticks."""

    start: int
    number: int  # in decode order
    end: int
    pts: int  # `start`, before an edit or an overlap hid its beginning
    is_shown: bool
    is_keyframe: bool
    description: int
    blob_key: str
    offset: int
    size: int


class Source:
    def __init__(self, job: VideoJob, worker: Worker) -> None:
        self.gaps: list[tuple[int, int]] = []  # in order, as far as `pictures` has come
        self.next_start: int | None = None  # of what follows, once `pictures` has stopped short
        self._job = job
        self._worker = worker
        self._descriptors: OrderedDict[str, int] = OrderedDict()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def pictures(self, last_tick: int) -> Iterator[Picture]:
        """In decode order, until none that follows can be shown by that tick."""
        has_keyframe = can_show = False
        for segment in self._segments():
            if segment.gap_from is not None:
                self.gaps.append((segment.gap_from, segment.presentation_start))
            earliest = segment.decode_time + self._job.least_composition_offset
            if earliest > last_tick and can_show:
                self.next_start = segment.presentation_start
                return
            for picture in self._pictures_of(segment):
                has_keyframe |= picture.is_keyframe
                can_show |= has_keyframe and picture.is_shown
                yield picture

    def read(self, blob_key: str, offset: int, size: int) -> bytes:
        self._worker.note_progress()
        descriptor = self._descriptors.pop(blob_key, None)
        if descriptor is None:
            descriptor = os.open(self._worker.ask(WantBlob(blob_key)), os.O_RDONLY)
        self._descriptors[blob_key] = descriptor
        if len(self._descriptors) > _OPEN_BLOBS:
            os.close(self._descriptors.popitem(last=False)[1])
        data = os.pread(descriptor, size, offset)
        if len(data) < size:
            raise StepError("media_missing", f"The stored blob {blob_key} is cut short.")
        return data

    def _segments(self) -> Iterator[Segment]:
        first = self._job.first_segment
        while page := self._worker.ask(WantSegments(first)):
            yield from page
            first += len(page)

    def _pictures_of(self, segment: Segment) -> Iterator[Picture]:
        box = self.read(segment.blob_key, segment.box_offset, segment.box_size)
        run = canonical_run(box, segment, self._job.movie)
        times = zip(run.presentation_times(segment.decode_time), run.samples(), strict=True)
        for number, (pts, sample) in enumerate(times, segment.samples_before):
            start = pts if segment.shown_from is None else max(pts, segment.shown_from)
            end = pts + sample.duration
            yield Picture(
                start=start,
                number=number,
                end=end,
                pts=pts,
                is_shown=end > start or start == pts,
                is_keyframe=sample.is_keyframe,
                description=sample.description,
                blob_key=segment.blob_key,
                offset=sample.offset,
                size=sample.size,
            )
