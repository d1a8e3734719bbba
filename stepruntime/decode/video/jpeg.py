"""Turns decoded pictures into upright JPEGs."""

from fractions import Fraction

import av
from av.video.codeccontext import VideoCodecContext

from fragline.mp4.movie import Track
from stepruntime.decode.video.display import BT601_FULL, Display, Shrinker

_QUANTISER = 4  # of 2 (best) to 31
_TIME_BASE = Fraction(1, 1000)


class JpegWriter:
    def __init__(self, track: Track, max_width: int) -> None:
        # JPEG is always BT.601 at full range.
        self._shrinker = Shrinker(track, max_width, "yuv420p", BT601_FULL)
        self._size = (0, 0)
        self._count = 0

    def encode(self, frame: av.VideoFrame) -> bytes:
        scaled = self._shrinker.shrink(frame)
        if (size := (scaled.width, scaled.height)) != self._size:
            self._encoder, self._size = _encoder(*size), size
        self._count += 1
        scaled.pts, scaled.time_base = self._count, _TIME_BASE
        return b"".join(map(bytes, self._encoder.encode(scaled)))


def jpeg_of(upright_frame: av.VideoFrame) -> bytes:
    """Return a picture that is already as it should be shown."""
    size = (upright_frame.width, upright_frame.height)
    coded = Display("yuv420p", BT601_FULL).show(upright_frame, *size)
    coded.pts, coded.time_base = 0, _TIME_BASE
    return b"".join(map(bytes, _encoder(*size).encode(coded)))


def _encoder(width: int, height: int) -> VideoCodecContext:
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.thread_count = _TIME_BASE, 1
    encoder.qmin = encoder.qmax = _QUANTISER
    encoder.options = {"color_range": "pc", "flags": "+bitexact"}
    return encoder
