"""`sample_frames`: a JPEG of what is on screen at each multiple of `every_ms`."""

from typing import Self

import av

from fragline.outputs import Output
from stepruntime.decode.source import CodedPicture
from stepruntime.decode.video.consumer import BranchingConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.decode.video.jpeg import JpegWriter
from stepruntime.decode.video.sampler import Sampler
from stepruntime.process.protocol import Jpeg, KeepFrames

_BATCH_BYTES = 4 << 20
_BATCH_JPEGS = 2000


class Consumer(BranchingConsumer):
    takes_stand_ins = True

    def __init__(self, context: VideoStepContext) -> None:
        super().__init__(context)
        pace = (context.options["every_ms"], context.options["snap_ms"])
        self._sampler = Sampler(context.source, self._core, *pace)
        self._writer = JpegWriter(context.job.video.track, context.options["max_width"])
        self._batch: list[Jpeg] = []
        self._batch_bytes = self._frame_count = 0

    def choose(self, unit: DecodeUnit) -> set[int]:
        self._sampler.take_times(unit)
        return self._sampler.wanted_of(unit)

    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        times_ms = self._sampler.times_by_picture.pop(picture.number)
        jpeg = Jpeg(times_ms, self._clock.to_ms(shown.start), self._writer.encode(frame))
        self._frame_count += len(times_ms)
        self._keep(jpeg)

    def branch(self) -> Self:
        branch = type(self)(self._context)
        branch._sampler = self._sampler
        return branch

    def join(self, branch: Self) -> None:
        self._frame_count += branch._frame_count
        for jpeg in branch._batch:
            self._keep(jpeg)

    def finish(self) -> Output:
        self._send_batch()
        return self.output(frame_count=self._frame_count)

    def _keep(self, jpeg: Jpeg) -> None:
        self._batch.append(jpeg)
        self._batch_bytes += len(jpeg.data)
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_JPEGS:
            self._send_batch()

    def _send_batch(self) -> None:
        if self._batch:
            self._context.parent.ask(KeepFrames(self._context.step_number, self._batch))
            self._batch, self._batch_bytes = [], 0
