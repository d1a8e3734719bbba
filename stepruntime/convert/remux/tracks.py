"""The three ways from a source's packets to an MP4 track: a copy, H.264 and AAC."""

import heapq
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.sidedata.sidedata import Type as SideDataType
from av.stream import Stream
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from fragline.mp4.verify import MAX_SAMPLE_S
from stepruntime.convert.remux.demux import Packet
from stepruntime.convert.remux.mux import video_time_base
from stepruntime.convert.remux.survey import SurveyedTrack
from stepruntime.decode.audio import AAC_RATES
from stepruntime.decode.video.display import BT601, deinterlacing, matrix_of
from stepruntime.decode.video.filters import FilterChain, kind_of

Samples = Iterator[tuple[Packet, float, float]]  # each with its time and duration in seconds

_KEYFRAME_INTERVAL_S = 2
_FILLER_INTERVAL_S = MAX_SAMPLE_S // 2  # in a gap that is too long for one sample
_RGB_MATRIX = 0
_AAC_LAYOUTS = {1: "mono", 6: "5.1", 8: "7.1"}  # others are mixed down to stereo
_AAC_FRAME_SAMPLES = 1024
_MAX_MIXED_CHANNELS = 8  # FFmpeg knows no mix for most larger counts
_MAX_JITTER_S = 0.05
_MAX_OVERLAP_S = 0.25


class Copy:
    dropped_count = 0

    def __init__(self, output: OutputContainer, source: Stream, track: SurveyedTrack) -> None:
        template: Any = source
        self.stream = output.add_stream_from_template(template, opaque=True)
        context, frame = self.stream.codec_context, track.first_frame
        # A track that starts late may have been out of the reach of FFmpeg's probing.
        if isinstance(frame, av.VideoFrame):
            self.stream.time_base = video_time_base(source)
            if not context.width:
                context.width, context.height = frame.width, frame.height
            if template.sample_aspect_ratio:
                context.sample_aspect_ratio = template.sample_aspect_ratio
        elif frame and not context.sample_rate:
            context.sample_rate, context.layout = frame.sample_rate, frame.layout

    def feed(self, packet: Packet, time_s: float, duration_s: float) -> Samples:
        yield packet, time_s, duration_s

    def finish(self) -> Samples:
        yield from ()


class ToH264:
    def __init__(self, output: OutputContainer, source: Stream, track: SurveyedTrack) -> None:
        first = track.first_frame
        assert isinstance(source, av.VideoStream)
        assert isinstance(first, av.VideoFrame)
        self.dropped_count = 0
        self._source, self._is_shuffled = source, track.is_shuffled
        self._time_base = video_time_base(source)
        self._made_for: tuple[object, ...] = ()
        self._waiting: list[int] = []  # the times of pictures still in the decoder
        self._last: av.VideoFrame | None = None
        self._last_pts, self._keyframe_pts, self._duration_s = -1, -1, 0.0
        # Without B-frames, each sample lasts exactly as long as its picture is shown.
        options = {"preset": "veryfast", "crf": "20", "bf": "0", "forced-idr": "1"}
        options |= {"flags": "+bitexact", "x264-params": "cpu-independent=1"}
        rate = min(source.guessed_rate or Fraction(25), Fraction(120))
        self.stream = output.add_stream("libx264", rate, options, time_base=self._time_base)
        context = self.stream.codec_context
        context.thread_count, context.thread_type = 2, "FRAME"
        context.width, context.height = (size + size % 2 for size in (first.width, first.height))
        if source.sample_aspect_ratio:
            context.sample_aspect_ratio = source.sample_aspect_ratio
        is_rgb = first.format.is_rgb or first.format.has_palette or first.colorspace == _RGB_MATRIX
        context.colorspace = self._matrix = BT601 if is_rgb else matrix_of(first)
        context.color_range = ColorRange.MPEG if is_rgb else first.color_range
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        if rotation := first.side_data.get(SideDataType.DISPLAYMATRIX):
            self.stream.set_display_matrix(np.frombuffer(bytes(rotation), np.int32).tolist())

    def feed(self, packet: Packet, time_s: float, duration_s: float) -> Samples:
        packet.pts, self._duration_s = round(time_s / self._time_base), duration_s
        try:
            frames = self._source.decode(packet)
        except av.FFmpegError:
            self.dropped_count += 1
            return
        heapq.heappush(self._waiting, packet.pts)
        yield from self._encode(frames)
        while len(self._waiting) > self._source.codec_context.reorder_depth + 1:
            heapq.heappop(self._waiting)  # that packet gave no picture

    def finish(self) -> Samples:
        try:
            frames = self._source.decode(None)
        except av.FFmpegError:
            frames = []
            self.dropped_count += 1
        yield from self._encode(frames)
        yield from self._samples(None)

    def _encode(self, frames: list[av.VideoFrame]) -> Samples:
        timescale = self._time_base.denominator
        for frame in frames:
            earliest = heapq.heappop(self._waiting) if self._waiting else None
            pts = earliest if self._is_shuffled else frame.pts
            if pts is None:
                pts = self._last_pts + round(self._duration_s * timescale)
            while self._last and pts - self._last_pts > MAX_SAMPLE_S * timescale:
                yield from self._show(self._last, self._last_pts + _FILLER_INTERVAL_S * timescale)
            self._last = self._converted(frame)
            yield from self._show(self._last, max(pts, self._last_pts + 1))

    def _converted(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Return the picture as the track holds it: progressive, and of one size and matrix."""
        if (kind := (kind_of(frame), frame.interlaced_frame)) != self._made_for:
            context = self.stream.codec_context
            scale = (
                f"{context.width}:{context.height}:flags=bicubic+bitexact"
                f":in_color_matrix={matrix_of(frame)}:out_color_matrix={self._matrix}"
                f":out_range={'full' if context.color_range == ColorRange.JPEG else 'limited'}"
            )
            filters = [*deinterlacing(frame), ("scale", scale), ("format", "yuv420p")]
            self._chain, self._made_for = FilterChain(frame, filters), kind
        return self._chain.apply(frame)

    def _show(self, frame: av.VideoFrame, pts: int) -> Samples:
        age_s = (pts - self._keyframe_pts) * self._time_base
        is_key = self._last_pts < 0 or age_s >= _KEYFRAME_INTERVAL_S
        self._last_pts, self._keyframe_pts = pts, pts if is_key else self._keyframe_pts
        frame.pts, frame.time_base = pts, self._time_base
        frame.pict_type = PictureType.I if is_key else PictureType.NONE
        return self._samples(frame)

    def _samples(self, frame: av.VideoFrame | None) -> Samples:
        for packet in self.stream.encode(frame):
            yield packet, float((packet.pts or 0) * self._time_base), self._duration_s


class ToAac:
    def __init__(self, output: OutputContainer, source: Stream, track: SurveyedTrack) -> None:
        first = track.first_frame
        assert isinstance(source, av.AudioStream)
        assert isinstance(first, av.AudioFrame)
        self.dropped_count = 0
        self._source = source
        self._rate = next((rate for rate in AAC_RATES if rate >= first.sample_rate), 48000)
        self._layout = av.AudioLayout(_AAC_LAYOUTS.get(first.layout.nb_channels, "stereo"))
        self._resampler = av.AudioResampler()
        self._resampled_from: tuple[str, str, int] | None = None
        self._queue = av.AudioFifo()
        self._pts = round(track.start_s * self._rate)  # of the head of the queue
        self.stream = output.add_stream("aac", self._rate, {"flags": "+bitexact"})
        context = self.stream.codec_context
        context.layout = self._layout
        context.bit_rate = min(96_000, 3 * self._rate) * self._layout.nb_channels

    def feed(self, packet: Packet, time_s: float, duration_s: float) -> Samples:
        if packet.pts is not None:  # the sound itself times the others better than a guess
            packet.pts = packet.dts = round(time_s / packet.time_base)
        return self._decode(packet)

    def finish(self) -> Samples:
        yield from self._decode(None)
        self._resample(None)
        yield from self._encode(is_last=True)

    def _decode(self, packet: "Packet | None") -> Samples:
        try:
            frames = self._source.decode(packet)
        except av.FFmpegError:
            self.dropped_count += 1
            return
        # Only a packet's first frame has a time of its own.
        if packet and frames and (time_s := frames[0].time) is not None:
            gap = round(time_s * self._rate) - self._pts - self._queue.samples
            if gap < -_MAX_OVERLAP_S * self._rate:
                self.dropped_count += 1  # or all later sound would lag
                return
            if gap > _MAX_JITTER_S * self._rate:
                yield from self._leave_gap(gap)
        for frame in frames:
            self._resample(frame)
        yield from self._encode()

    def _leave_gap(self, count: int) -> Samples:
        # Up to a second is filled with silence. The rest costs nothing, however long.
        while count:
            spare_count = (self._rate + self._queue.samples) % _AAC_FRAME_SAMPLES
            silent_count = min(count, self._rate - spare_count)
            silence = np.zeros((self._layout.nb_channels, silent_count), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", self._layout.name)
            frame.sample_rate = self._rate
            self._queue.write(frame)
            yield from self._encode()
            skipped_count = min(count - silent_count, _FILLER_INTERVAL_S * self._rate)
            self._pts += skipped_count
            count -= silent_count + skipped_count

    def _resample(self, frame: av.AudioFrame | None) -> None:
        parts = []
        if frame and frame.layout.nb_channels > _MAX_MIXED_CHANNELS:
            frame = _first_two_channels(frame)
        shape = (frame.format.name, frame.layout.name, frame.sample_rate) if frame else None
        if shape != self._resampled_from:
            parts = self._resampler.resample(None)
            self._resampler = av.AudioResampler("fltp", self._layout, self._rate, threads=1)
            self._resampled_from = shape
        if frame:
            frame.pts = None
            parts += self._resampler.resample(frame)
        for part in filter(None, parts):
            part.pts, part.time_base = None, Fraction(1, self._rate)
            self._queue.write(part)

    def _encode(self, is_last: bool = False) -> Samples:
        packets = []
        while frame := self._queue.read(_AAC_FRAME_SAMPLES, partial=is_last):
            frame.pts, frame.time_base = self._pts, Fraction(1, self._rate)
            self._pts += frame.samples
            packets += self.stream.encode(frame)
        for packet in packets + (self.stream.encode(None) if is_last else []):
            count = min(packet.duration or _AAC_FRAME_SAMPLES, _AAC_FRAME_SAMPLES)
            yield packet, (packet.pts or 0) / self._rate, count / self._rate


def _first_two_channels(frame: av.AudioFrame) -> av.AudioFrame:
    sound = frame.to_ndarray()
    if not frame.format.is_planar:
        sound = sound.reshape(frame.samples, -1).T
    stereo = av.AudioFrame.from_ndarray(sound[:2].copy(), frame.format.planar.name, "stereo")
    stereo.sample_rate = frame.sample_rate
    return stereo
