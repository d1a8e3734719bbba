"""Turns decoded pictures into upright JPEGs."""

from fractions import Fraction

import av
from av.video.codeccontext import VideoCodecContext

from fragline.mp4.movie import Track
from stepruntime.decode.video.display import BT601_FULL, Display, upright

_QUANTISER = 4  # of 2 (best) to 31
_TIME_BASE = Fraction(1, 1000)


class JpegWriter:
    def __init__(self, track: Track, max_width: int) -> None:
        self._track = track
        self._max_width = max_width
        # JPEG is always BT.601 at full range, and turning is cheaper once the picture is small.
        self._display = Display("yuv420p", BT601_FULL, upright(track))
        self._size = (0, 0)
        self._count = 0

    def encode(self, frame: av.VideoFrame) -> bytes:
        size = self._size_of(frame)
        if size != self._size:
            self._encoder, self._size = _encoder(*size), size
        is_on_its_side = self._track.rotation in (90, 270)
        scaled = self._display.show(frame, *(size[::-1] if is_on_its_side else size))
        self._count += 1
        scaled.pts, scaled.time_base = self._count, _TIME_BASE
        return b"".join(map(bytes, self._encoder.encode(scaled)))

    def _size_of(self, frame: av.VideoFrame) -> tuple[int, int]:
        width, height = self._track.display_size(frame.width, frame.height)
        if width <= self._max_width:
            return width, height
        return self._max_width, max(1, round(height * self._max_width / width))


def _encoder(width: int, height: int) -> VideoCodecContext:
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.thread_count = _TIME_BASE, 1
    encoder.qmin = encoder.qmax = _QUANTISER
    encoder.options = {"color_range": "pc", "flags": "+bitexact"}
    return encoder
