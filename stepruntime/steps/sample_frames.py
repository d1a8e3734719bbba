"""`sample_frames`: a JPEG of what is on screen at each multiple of `every_ms`."""

from bisect import bisect_right
from collections import defaultdict
from typing import Self

import av

from fragline.outputs import Output
from stepruntime.decode.source import Picture
from stepruntime.decode.video.jpeg import JpegWriter
from stepruntime.decode.video.stretches import Stretch
from stepruntime.decode.video.viewer import BranchingViewer, Setting
from stepruntime.process.protocol import Jpeg, KeepFrames

_BATCH_BYTES = 4 << 20
_BATCH_JPEGS = 2000


class Consumer(BranchingViewer):
    takes_stand_ins = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._every_ms: int = setting.options["every_ms"]
        self._snap_ms: int = setting.options["snap_ms"]
        self._next_ms = -(-self._core[0] // self._every_ms) * self._every_ms
        self._times_by_picture: dict[int, list[int]] = defaultdict(list)
        self._writer = JpegWriter(setting.job.video.track, setting.options["max_width"])
        self._batch: list[Jpeg] = []
        self._batch_bytes = self._frame_count = 0

    def choose(self, stretch: Stretch) -> set[int]:
        if not stretch.shown:
            return set()
        until = self._end_of(stretch)
        while self._next_ms < self._core[1]:
            tick = self._clock.last_tick_by(self._next_ms)
            if tick >= until:
                break
            if not self._is_in_gap(tick):
                self._times_by_picture[self._best(stretch, tick).number].append(self._next_ms)
            self._next_ms += self._every_ms
        return {each.number for each in stretch.shown if each.number in self._times_by_picture}

    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        times_ms = self._times_by_picture.pop(picture.number)
        jpeg = Jpeg(times_ms, self._clock.to_ms(shown.start), self._writer.encode(frame))
        self._frame_count += len(times_ms)
        self._keep(jpeg)

    def branch(self) -> Self:
        branch = type(self)(self._setting)
        branch._times_by_picture = self._times_by_picture
        return branch

    def join(self, branch: Self) -> None:
        self._frame_count += branch._frame_count
        for jpeg in branch._batch:
            self._keep(jpeg)

    def finish(self) -> Output:
        self._send_batch()
        return self.output(frame_count=self._frame_count)

    def _end_of(self, stretch: Stretch) -> int:
        """Its last picture stays until the next one, or ends with the video."""
        last = stretch.shown[-1]
        later = [each.start for each in stretch.following if each.is_shown and each > last]
        next_start = min(
            later, default=None if stretch.following else self._setting.source.next_start
        )
        return max(each.end for each in stretch.shown) if next_start is None else next_start

    def _is_in_gap(self, tick: int) -> bool:
        gaps = self._setting.source.gaps
        position = bisect_right(gaps, tick, key=lambda gap: gap[0])
        return position > 0 and tick < gaps[position - 1][1]

    def _best(self, stretch: Stretch, tick: int) -> Picture:
        """A keyframe that is near enough, or else the picture on screen."""
        position = bisect_right(stretch.shown, tick, key=lambda picture: picture.start)
        reach = self._snap_ms * (self._clock.rate // 1000)
        near = [
            (distance, keyframe)
            for keyframe in (stretch.feed[0], *stretch.following[:1])
            if keyframe.is_shown
            and (distance := self._clock.distance(keyframe.start, self._next_ms)) <= reach
        ]
        return min(near)[1] if near and reach else stretch.shown[max(0, position - 1)]

    def _keep(self, jpeg: Jpeg) -> None:
        self._batch.append(jpeg)
        self._batch_bytes += len(jpeg.data)
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_JPEGS:
            self._send_batch()

    def _send_batch(self) -> None:
        if self._batch:
            self._setting.worker.ask(KeepFrames(self._setting.step_number, self._batch))
            self._batch, self._batch_bytes = [], 0
