"""Turns decoded pictures into upright JPEGs."""

from fractions import Fraction

import av
from av.video.codeccontext import VideoCodecContext

from fragline.mp4.movie import Track
from stepruntime.video.filters import FilterChain, kind_of

_TURNS = {90: [("transpose", "clock")], 180: [("hflip", ""), ("vflip", "")]} | {
    270: [("transpose", "cclock")]
}
_QUANTISER = 4  # of 2 (best) to 31
_TIME_BASE = Fraction(1, 1000)


class JpegWriter:
    def __init__(self, track: Track, max_width: int) -> None:
        self._track = track
        self._max_width = max_width
        self._made_for: tuple[object, ...] = ()
        self._count = 0

    def encode(self, frame: av.VideoFrame) -> bytes:
        kind = kind_of(frame)
        if kind != self._made_for:
            width, height = self._size_of(frame)
            self._chain = self._chain_for(frame, width, height)
            self._encoder = _encoder(width, height)
            self._made_for = kind
        scaled = self._chain.apply(frame)
        self._count += 1
        scaled.pts, scaled.time_base = self._count, _TIME_BASE
        return b"".join(map(bytes, self._encoder.encode(scaled)))

    def _size_of(self, frame: av.VideoFrame) -> tuple[int, int]:
        width, height = self._track.display_size(frame.width, frame.height)
        if width <= self._max_width:
            return width, height
        return self._max_width, max(1, round(height * self._max_width / width))

    def _chain_for(self, frame: av.VideoFrame, width: int, height: int) -> FilterChain:
        if self._track.rotation in (90, 270):
            width, height = height, width
        # JPEG is always BT.601 at full range, and turning is cheaper once the picture is small.
        filters = [
            ("scale", f"{width}:{height}:flags=bilinear:out_color_matrix=bt601:out_range=full"),
            ("format", "yuv420p"),
            *([("hflip", "")] if self._track.is_mirrored else []),
            *_TURNS.get(self._track.rotation, []),
        ]
        return FilterChain(frame, filters)


def _encoder(width: int, height: int) -> VideoCodecContext:
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.thread_count = _TIME_BASE, 1
    encoder.qmin = encoder.qmax = _QUANTISER
    encoder.options = {"color_range": "pc", "flags": "+bitexact"}
    return encoder
