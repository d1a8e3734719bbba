"""`sample_frames`: a JPEG of what is on screen at each multiple of `every_ms`."""

from bisect import bisect_right
from collections import defaultdict
from typing import Self

import av

from fragline.outputs import Output
from stepruntime.decode.source import CodedPicture
from stepruntime.decode.video.consumer import BranchingConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.decode.video.jpeg import JpegWriter
from stepruntime.process.protocol import Jpeg, KeepFrames

_BATCH_BYTES = 4 << 20
_BATCH_JPEGS = 2000


class Consumer(BranchingConsumer):
    takes_stand_ins = True

    def __init__(self, context: VideoStepContext) -> None:
        super().__init__(context)
        self._every_ms: int = context.options["every_ms"]
        self._snap_ms: int = context.options["snap_ms"]
        self._next_ms = -(-self._core[0] // self._every_ms) * self._every_ms
        self._times_by_picture: dict[int, list[int]] = defaultdict(list)
        self._writer = JpegWriter(context.job.video.track, context.options["max_width"])
        self._batch: list[Jpeg] = []
        self._batch_bytes = self._frame_count = 0

    def choose(self, unit: DecodeUnit) -> set[int]:
        if not unit.shown:
            return set()
        until = self._end_of(unit)
        while self._next_ms < self._core[1]:
            tick = self._clock.last_tick_by(self._next_ms)
            if tick >= until:
                break
            if not self._is_in_gap(tick):
                self._times_by_picture[self._best(unit, tick).number].append(self._next_ms)
            self._next_ms += self._every_ms
        return {each.number for each in unit.shown if each.number in self._times_by_picture}

    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        times_ms = self._times_by_picture.pop(picture.number)
        jpeg = Jpeg(times_ms, self._clock.to_ms(shown.start), self._writer.encode(frame))
        self._frame_count += len(times_ms)
        self._keep(jpeg)

    def branch(self) -> Self:
        branch = type(self)(self._context)
        branch._times_by_picture = self._times_by_picture
        return branch

    def join(self, branch: Self) -> None:
        self._frame_count += branch._frame_count
        for jpeg in branch._batch:
            self._keep(jpeg)

    def finish(self) -> Output:
        self._send_batch()
        return self.output(frame_count=self._frame_count)

    def _end_of(self, unit: DecodeUnit) -> int:
        # Its last picture stays until the next one, or ends with the video.
        last = unit.shown[-1]
        later = [each.start for each in unit.following if each.is_shown and each > last]
        next_start = min(later, default=None if unit.following else self._context.source.next_start)
        return max(each.end for each in unit.shown) if next_start is None else next_start

    def _is_in_gap(self, tick: int) -> bool:
        gaps = self._context.source.gaps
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
            and (distance := self._clock.distance(keyframe.start, self._next_ms)) <= reach
        ]
        return min(near)[1] if near and reach else unit.shown[max(0, position - 1)]

    def _keep(self, jpeg: Jpeg) -> None:
        self._batch.append(jpeg)
        self._batch_bytes += len(jpeg.data)
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_JPEGS:
            self._send_batch()

    def _send_batch(self) -> None:
        if self._batch:
            self._context.parent.ask(KeepFrames(self._context.step_number, self._batch))
            self._batch, self._batch_bytes = [], 0
