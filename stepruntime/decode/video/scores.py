"""How likely each picture is to begin a new shot, scored as ffmpeg's `scene` is.

A picture's change is the mean absolute difference of its luma from the picture before. Its score is
the lesser of that and how much it differs from the change before, so steady motion is no cut.

FFmpeg's `scdet` finds a change many times faster than NumPy, but tells it to only three places. So
it rules out the pictures that are no cut, and the few that are left are scored exactly.
"""

from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from stepruntime.decode.video.filters import FilterChain, kind_of

Luma = NDArray[np.unsignedinteger[Any]]

# Those of which `scdet` compares the luma alone, and with no conversion.
_ESTIMATED_FORMATS = {
    f"yuv{form}"
    for sampling in ("420", "422", "444")
    for form in (f"{sampling}p", f"j{sampling}p", f"{sampling}p10le")
}
_LEVELS_PER_PERCENT = 2.56
_ESTIMATE_ERROR = 1e-4  # of a score; rounding makes at most a quarter of this
_BAND_ROWS = 256  # fits the cache, and a column of so many bytes adds up within 16 bits


class CutScorer:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._earlier: av.VideoFrame | None = None
        self._last: av.VideoFrame | None = None
        self._last_change = 0.0
        self._made_for: tuple[object, ...] = ()

    def cut_score(self, frame: av.VideoFrame) -> float | None:
        """Return the next picture's score, if that reaches the threshold."""
        earlier, last, last_change = self._earlier, self._last, self._last_change
        estimate = self._estimate(frame)
        change = _change(last, frame) if estimate is None else estimate
        self._earlier, self._last, self._last_change = last, frame, change
        if _score(last_change, change) < self._threshold - _ESTIMATE_ERROR:
            return None
        score = _score(_change(earlier, last), _change(last, frame))
        return score if score >= self._threshold else None

    def _estimate(self, frame: av.VideoFrame) -> float | None:
        kind, made_for = kind_of(frame), self._made_for
        self._made_for = kind
        if frame.format.name not in _ESTIMATED_FORMATS:
            return None
        if kind != made_for:
            self._chain = FilterChain(frame, [("scdet", "threshold=100")])
        percent = float(self._chain.apply(frame).metadata["lavfi.scd.mafd"])
        return percent * _LEVELS_PER_PERCENT if kind == made_for else None


def _score(last_change: float, change: float) -> float:
    return min(change, abs(change - last_change), 100) / 100


def _change(before: av.VideoFrame | None, after: av.VideoFrame | None) -> float:
    """Return the change in levels of 8 bits. Pictures that cannot be compared have none."""
    if before is None or after is None:
        return 0.0
    (first, _), (second, bits) = _luma(before), _luma(after)
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return 0.0
    return _sum_of_differences(first, second) / first.size / (1 << (bits - 8))


def _luma(frame: av.VideoFrame) -> tuple[Luma, int]:
    """Return the luma plane where it lies, with no copy, and its depth in bits."""
    if not frame.format.name.startswith(("yuv", "gray")):
        frame = frame.reformat(format="yuv420p")
    plane, bits = frame.planes[0], frame.format.components[0].bits
    samples: Luma = np.frombuffer(cast(bytes, plane), np.uint8 if bits <= 8 else np.uint16)
    return samples.reshape(plane.height, -1)[:, : plane.width], bits


def _sum_of_differences(first: Luma, second: Luma) -> int:
    total, wider = 0, np.uint16 if first.dtype == np.uint8 else np.uint32
    for top in range(0, len(first), _BAND_ROWS):
        ours, theirs = first[top : top + _BAND_ROWS], second[top : top + _BAND_ROWS]
        difference = np.maximum(ours, theirs)
        difference -= np.minimum(ours, theirs)
        # Summing down the columns first keeps NumPy on its fast path.
        total += int(difference.sum(axis=0, dtype=wider).sum(dtype=np.uint64))
    return total
