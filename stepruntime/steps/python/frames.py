"""`work.frames` in a decoder process: a sequence whose pictures are decoded as they are read.

They come from the pass that other steps share. Only the latest are kept, so a file of any length
fits in memory. A function that goes back further than those gets a pass of its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import count
from typing import Any, overload

import av
from cachetools import FIFOCache

from fragline.endpoint.work import Array, Picture
from fragline.spans import Span
from stepruntime.decode.source import CodedPicture, SampleSource
from stepruntime.decode.video.consumer import Decode, FrameConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit, decode_units
from stepruntime.decode.video.display import Shrinker
from stepruntime.decode.video.jpeg import jpeg_of
from stepruntime.decode.video.sampler import Sampler
from stepruntime.decode.video.shared_decode import SharedDecode
from stepruntime.errors import StepError

KEPT_BYTES = 128 << 20


class _Decoded(Picture):
    _frame: av.VideoFrame

    @classmethod
    def of(cls, t_ms: int, frame: av.VideoFrame) -> Picture:
        picture = cls(t_ms, b"")
        picture._frame = frame
        return picture

    def __iter__(self) -> Iterator[Any]:
        return iter((self.t_ms, self.jpeg))

    def __getitem__(self, index: Any) -> Any:
        return tuple(iter(self))[index]

    @cached_property
    def jpeg(self) -> bytes:
        return jpeg_of(self._frame)

    @cached_property
    def array(self) -> Array:
        return self._frame.to_ndarray().copy()  # which is contiguous, and free to draw on


def _weight_bytes(frame: av.VideoFrame) -> int:
    return min(frame.planes[0].buffer_size, KEPT_BYTES)


class Collector(FrameConsumer):
    """Takes a span's pictures from one pass."""

    takes_stand_ins = True

    def __init__(self, context: VideoStepContext, span: Span) -> None:
        super().__init__(context)
        self.sampler = Sampler(context.source, span, context.options["every_ms"])
        self.times_ms: list[int] = []  # as far as they have been chosen
        self.kept = FIFOCache[int, av.VideoFrame](KEPT_BYTES, _weight_bytes)
        self._shrinker = Shrinker(context.job.video.track, context.options["max_width"], "rgb24")
        self._awaited: dict[int, av.VideoFrame | None] = {}

    def choose(self, unit: DecodeUnit) -> set[int]:
        if self.has_had_enough:
            return set()
        self.times_ms += self.sampler.take_times(unit)
        return self.sampler.wanted_of(unit)

    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        if not self.has_had_enough:
            small = self._shrinker.shrink(frame)
            for t_ms in self.sampler.times_by_picture.pop(picture.number):
                self.kept[t_ms] = small
                if t_ms in self._awaited:  # which those after it may push out at once
                    self._awaited[t_ms] = small

    def has_passed(self, t_ms: int) -> bool:
        """Return whether a picture is neither kept nor still to come."""
        if t_ms in self.kept or t_ms >= self.sampler.next_ms:
            return False
        return not any(t_ms in times_ms for times_ms in self.sampler.times_by_picture.values())

    def frame_at(self, t_ms: int, decode: Decode) -> av.VideoFrame:
        self._awaited = {t_ms: self.kept.get(t_ms)}
        self.sampler.next_ms = max(self.sampler.next_ms, t_ms)
        while self._awaited[t_ms] is None and not decode.failure_of(self) and decode.advance():
            pass
        if (frame := self._awaited[t_ms]) is None:
            message = f"The picture at {t_ms} ms cannot be decoded."
            raise decode.failure_of(self) or StepError("decode_failed", message)
        return frame


class Frames(Sequence[Picture]):
    def __init__(
        self, context: VideoStepContext, span: Span, first: Collector, decode: Decode
    ) -> None:
        self.failure: StepError | None = None  # even if the function caught it
        self._context, self._span = context, span
        self._collector, self._decode = first, decode
        self._all_times_ms: list[int] | None = None
        self._own_pass = ExitStack()

    def close(self) -> None:
        self._collector.has_had_enough = True
        self._collector.kept.clear()
        self._own_pass.close()

    def __len__(self) -> int:
        return len(self._times_ms())

    def __iter__(self) -> Iterator[Picture]:
        for number in count():
            if (picture := self._picture(number)) is None:
                return
            yield picture

    @overload
    def __getitem__(self, number: int) -> Picture: ...
    @overload
    def __getitem__(self, number: slice) -> list[Picture]: ...
    def __getitem__(self, number: int | slice) -> Picture | list[Picture]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        if (picture := self._picture(range(len(self))[number] if number < 0 else number)) is None:
            raise IndexError(f"There are {len(self)} frames.")
        return picture

    def _picture(self, number: int) -> Picture | None:
        try:
            if (t_ms := self._time_ms(number)) is None:
                return None
            if self._collector.has_passed(t_ms):
                self._start_again(t_ms)
            self._context.parent.note_progress()
            return _Decoded.of(t_ms, self._collector.frame_at(t_ms, self._decode))
        except StepError as error:
            self.failure = error
            raise

    def _time_ms(self, number: int) -> int | None:
        collector, known = self._collector, self._collector.times_ms
        if self._all_times_ms is not None or number > len(known):
            known = self._times_ms()
        while known is collector.times_ms and number == len(known):
            if failure := self._decode.failure_of(collector):
                raise failure
            if collector.sampler.next_ms >= self._span[1] or not self._decode.advance():
                break
        return known[number] if number < len(known) else None

    def _times_ms(self) -> list[int]:
        """Return the time of every frame, which takes no decoding."""
        if self._all_times_ms is None:
            with closing(self._source()) as source:
                sampler = Sampler(source, self._span, self._context.options["every_ms"])
                units = (unit for unit in self._units(source) if unit.feed)
                self._all_times_ms = [t_ms for unit in units for t_ms in sampler.take_times(unit)]
        return self._all_times_ms

    def _start_again(self, from_ms: int) -> None:
        self._times_ms()
        self.close()
        source = self._own_pass.enter_context(closing(self._source()))
        context = self._context._replace(source=source)
        self._collector = Collector(context, (from_ms, self._span[1]))
        decode = SharedDecode(
            context.job, source, context.parent, [self._collector], self._units(source)
        )
        self._own_pass.callback(decode.close)
        self._decode = decode

    def _source(self) -> SampleSource:
        return SampleSource(self._context.job.video, self._context.parent)

    def _units(self, source: SampleSource) -> Iterator[DecodeUnit]:
        return decode_units(source.samples(source.track_job.clock.last_tick_by(self._span[1])))
