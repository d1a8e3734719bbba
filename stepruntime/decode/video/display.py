"""Makes decoded pictures look as a player shows them: progressive, SDR, and in the right colours.

A result depends on its own picture alone, so it is the same whichever window or thread asks for it.
"""

from collections.abc import Sequence

import av
import numpy as np

from fragline.mp4.movie import Track
from stepruntime.decode.video.colour import is_bt2020, needs_mapping, to_sdr
from stepruntime.decode.video.filters import Filter, FilterChain, kind_of

BT709_LIMITED = "out_color_matrix=bt709:out_range=limited"
BT601_FULL = "out_color_matrix=bt601:out_range=full"

# Matrices have the numbers that H.273 gives them.
BT709, BT601, BT2020 = 1, 6, 9
_MATRICES_OF_SWSCALE = (BT709, 4, 5, BT601, 7, BT2020)
_LEAST_HD_WIDTH, _MOST_SD_HEIGHT = 1280, 576
_TURNS = {
    90: [("transpose", "clock")],
    180: [("hflip", ""), ("vflip", "")],
    270: [("transpose", "cclock")],
}


def matrix_of(frame: av.VideoFrame) -> int:
    """Return the matrix by which players read the picture. They take untagged HD for BT.709."""
    if frame.colorspace in _MATRICES_OF_SWSCALE:
        return int(frame.colorspace)
    if is_bt2020(frame.color_trc, frame.color_primaries):
        return BT2020
    return BT709 if frame.width >= _LEAST_HD_WIDTH or frame.height > _MOST_SD_HEIGHT else BT601


def upright(track: Track) -> list[Filter]:
    """Return the filters that turn a picture of the track as a player shows it."""
    return [*([("hflip", "")] if track.is_mirrored else []), *_TURNS.get(track.rotation, [])]


def deinterlacing(frame: av.VideoFrame) -> list[Filter]:
    """Return filters that leave an interlaced picture's earlier field, to be scaled back up."""
    if not frame.interlaced_frame or frame.height < 2:
        return []
    return [("crop", f"iw:{frame.height // 2 * 2}:0:0:exact=1"), ("separatefields", "")]


class Display:
    """Converts pictures to one pixel format. Use each instance on one thread at a time."""

    def __init__(
        self, pixel_format: str, colours: str = BT709_LIMITED, then: Sequence[Filter] = ()
    ) -> None:
        # `colours` says how a YUV format is coded. The filters of `then` are applied last.
        self._format = pixel_format
        self._colours = "" if av.VideoFormat(pixel_format).is_rgb else f":{colours}"
        self._then = then
        self._made_for: tuple[object, ...] = ()

    def show(self, frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
        """Return a picture of that size, not yet rotated. The caller sets its time."""
        transfer, primaries = frame.color_trc, frame.color_primaries
        kind = (kind_of(frame), frame.interlaced_frame, transfer, primaries, width, height)
        if kind != self._made_for:
            self._set_up(frame, width, height)
            self._made_for = kind
        scaled = self._first.apply(frame)
        if self._second is None:
            return scaled
        pixels = to_sdr(np.asarray(scaled.to_ndarray(), np.uint16), transfer, primaries)
        return self._second.apply(av.VideoFrame.from_ndarray(pixels, "rgb24"))

    def _set_up(self, frame: av.VideoFrame, width: int, height: int) -> None:
        fields = deinterlacing(frame)
        method = "bicubic" if fields else "bilinear"
        scale = f"{width}:{height}:in_color_matrix={matrix_of(frame)}:flags={method}"
        last = [("format", self._format), *self._then]
        self._second: FilterChain | None = None
        if needs_mapping(frame.color_trc, frame.color_primaries):
            deep = [("scale", scale), ("format", "gbrp16le")]
            self._first = FilterChain(frame, [*fields, *deep])
            coding = ("scale", f"{width}:{height}{self._colours}")
            self._second = FilterChain(av.VideoFrame(width, height, "rgb24"), [coding, *last])
        else:
            self._first = FilterChain(frame, [*fields, ("scale", scale + self._colours), *last])


class Shrinker:
    """Makes a track's pictures upright, with square pixels, and no wider than a limit."""

    def __init__(self, track: Track, max_width: int, pixel_format: str, colours: str = "") -> None:
        self._track, self._max_width = track, max_width
        # Turning is cheaper once the picture is small.
        self._display = Display(pixel_format, colours, upright(track))

    def shrink(self, frame: av.VideoFrame) -> av.VideoFrame:
        width, height = self._track.display_size(frame.width, frame.height)
        if width > self._max_width:
            width, height = self._max_width, max(1, round(height * self._max_width / width))
        is_on_its_side = self._track.rotation in (90, 270)
        return self._display.show(frame, *((height, width) if is_on_its_side else (width, height)))
