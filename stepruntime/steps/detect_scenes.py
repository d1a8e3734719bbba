"""`detect_scenes`: cuts, scored as ffmpeg's `scene` is.

A picture's change is the mean absolute difference of its luma from the picture before. Its score is
the lesser of that and how much it differs from the change before, so steady motion is no cut.
"""

from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from fragline.outputs import MAX_ANNOTATIONS, Output
from stepruntime.errors import StepError
from stepruntime.source import Picture
from stepruntime.steps import scenes_output
from stepruntime.video.stretches import Stretch
from stepruntime.video.viewer import Setting, Viewer

Luma = NDArray[np.unsignedinteger[Any]]


class SceneDetector(Viewer):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._threshold: float = setting.options["threshold"]
        self._context = {picture.number for picture in setting.before}
        self._previous: Luma | None = None
        self._previous_change = 0.0
        self._cuts: list[dict[str, Any]] = []

    def choose(self, stretch: Stretch) -> set[int]:
        if len(self._cuts) > MAX_ANNOTATIONS:
            return set()
        return {p.number for p in stretch.shown if self.owns(p) or p.number in self._context}

    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        (luma, bits), previous = _luma(frame), self._previous
        self._previous = luma
        if previous is None or (previous.shape, previous.dtype) != (luma.shape, luma.dtype):
            self._previous_change = 0.0
            return
        change = _mean_difference(luma, previous) / (1 << (bits - 8))
        score = min(change, abs(change - self._previous_change), 100) / 100
        self._previous_change = change
        if score >= self._threshold and self.owns(picture):
            at_ms = self._clock.to_ms(picture.start)
            cut = {"kind": "scene.cut", "start_ms": at_ms, "end_ms": at_ms}
            self._cuts.append(cut | {"confidence": round(score, 4)})

    def finish(self) -> Output:
        if len(self._cuts) > MAX_ANNOTATIONS:
            message = f"Over {MAX_ANNOTATIONS} cuts. Raise 'threshold', or use shorter windows."
            raise StepError("output_too_large", message)
        return scenes_output(self._cuts)


def _luma(frame: av.VideoFrame) -> tuple[Luma, int]:
    """The luma plane where it lies, with no copy, and its depth in bits."""
    if not frame.format.name.startswith(("yuv", "gray")):
        frame = frame.reformat(format="yuv420p")
    plane, bits = frame.planes[0], frame.format.components[0].bits
    samples: Luma = np.frombuffer(cast(bytes, plane), np.uint8 if bits <= 8 else np.uint16)
    return samples.reshape(plane.height, -1)[:, : plane.width], bits


def _mean_difference(first: Luma, second: Luma) -> float:
    difference = np.maximum(first, second)
    difference -= np.minimum(first, second)
    # Summing down the columns first keeps NumPy on its fast path.
    return int(difference.sum(axis=0, dtype=np.uint32).sum(dtype=np.uint64)) / difference.size
