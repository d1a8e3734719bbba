"""A decoded picture as a detector is shown it."""

import av
import numpy as np
from numpy.typing import NDArray

from fragline.mp4.movie import Track
from stepruntime.decode.video.display import Display

Pixels = NDArray[np.uint8]  # rows of blue, green and red, or of grey


class Upright:
    """Makes pictures as displayed, with their longer side brought within two bounds."""

    def __init__(self, track: Track, pixel_format: str, least_side: int, most_side: int) -> None:
        self._track, self._display = track, Display(pixel_format)
        self._least_side, self._most_side = least_side, most_side

    def pixels_of(self, frame: av.VideoFrame) -> Pixels:
        track = self._track
        size = track.display_size(frame.width, frame.height)
        scale = min(max(*size, self._least_side), self._most_side) / max(size)
        width, height = (max(1, round(side * scale)) for side in size)
        if track.rotation in (90, 270):
            width, height = height, width
        pixels = np.asarray(self._display.show(frame, width, height).to_ndarray(), np.uint8)
        return np.rot90(pixels[:, ::-1] if track.is_mirrored else pixels, -track.rotation // 90)
