"""Looks for faces in one picture: all over it, or cheaply near a place."""

from collections.abc import Callable, Iterable
from functools import cached_property

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fragline.mp4.movie import Track
from stepruntime.steps.detect_faces.yunet import YuNet
from stepruntime.steps.tracking.boxes import PICTURE, Box, distinct
from stepruntime.steps.tracking.pictures import Pixels, Upright

# YuNet sees faces of about 10 to 300 pixels, so a picture is searched at several sizes.
_LONGEST_SIDE = 1920
_SHORTEST_SEARCH = 640
_SIZE_STEP = 3
# It finds upright ones, so a picture is turned too. A larger search goes round in three pictures.
_LONGEST_TURNED_SIDE = 960
_NEAR_FACES = 3  # the side of a search near a place, in faces
_NEAR_PIXELS = 160
_NEAR_RIM = 0.15


class Searcher:
    def __init__(self, model: YuNet, track: Track, on_progress: Callable[[], None]) -> None:
        self._model = model
        self._on_progress = on_progress
        self._scaler = VideoReformatter()
        # At the size of the closest search.
        self.upright = Upright(track, "bgr24", _SHORTEST_SEARCH, _LONGEST_SIDE).pixels_of

    def everywhere(self, pixels: Pixels, least_score: float, number: int) -> list[Box]:
        """Search at each size and turn. `number` counts the pictures that were seen before."""
        faces, longest = [], max(pixels.shape[:2])
        for shrink in (_SIZE_STEP**power for power in range(3)):
            is_costly = longest / shrink > _LONGEST_TURNED_SIDE
            turns = (0, 1 + number % 3) if is_costly else range(4)
            if longest / shrink >= 200:
                area = (0, 0, *pixels.shape[1::-1])
                faces += self._find(pixels, area, 1 / shrink, least_score, turns)
        return distinct(faces)

    def near(self, pixels: Pixels, face: Box, least_score: float) -> list[Box]:
        height, width = pixels.shape[:2]
        reach = max(face.width * width, face.height * height, 8) * _NEAR_FACES / 2
        x, y = (face.left + face.right) / 2 * width, (face.top + face.bottom) / 2 * height
        left, top = max(0, round(x - reach)), max(0, round(y - reach))
        right, bottom = min(width, round(x + reach)), min(height, round(y + reach))
        if min(right - left, bottom - top) < 4:
            return []
        scale = _NEAR_PIXELS / (2 * reach + 2)
        found = self._find(pixels, (left, top, right, bottom), scale, least_score, [face.turns])
        # A face that the area cuts through gets the box of a part, and the rest would stay in view.
        inside = reach * (1 - _NEAR_RIM)
        return distinct(
            [
                each
                for each in found
                if max(x - each.left * width, each.right * width - x) < inside
                and max(y - each.top * height, each.bottom * height - y) < inside
            ]
        )

    def _find(
        self,
        pixels: Pixels,
        area: tuple[int, ...],
        scale: float,
        least_score: float,
        all_turns: Iterable[int],
    ) -> list[Box]:
        self._on_progress()
        (height, width), (left, top, right, bottom) = pixels.shape[:2], area
        part = pixels[top:bottom, left:right]
        if scale != 1:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(part), "bgr24")
            size = (max(1, round(side * scale)) for side in (frame.width, frame.height))
            part = _scaled(self._scaler, frame, *size)
        across, down = (right - left) / part.shape[1], (bottom - top) / part.shape[0]
        faces = (
            Box(
                (left + x0 * across) / width,
                (top + y0 * down) / height,
                (left + x1 * across) / width,
                (top + y1 * down) / height,
                score,
                turns,
            )
            for turns in all_turns
            for x0, y0, x1, y1, score in self._find_turned(part, least_score, turns)
        )
        return [face for face in faces if face.shared_area(PICTURE)]

    def _find_turned(self, pixels: Pixels, least_score: float, turns: int) -> list[list[float]]:
        """Search the turned picture, and return the boxes as they lie in the picture itself."""
        turned = np.rot90(pixels, turns)
        found, (height, width) = self._model.find(turned, least_score), turned.shape[:2]
        for _ in range(turns):
            found = [[height - y1, x0, height - y0, x1, score] for x0, y0, x1, y1, score in found]
            height, width = width, height
        return found


def _scaled(scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> Pixels:
    scaled = scaler.reformat(frame, width, height, "bgr24", threads=1)
    return np.asarray(scaled.to_ndarray(), np.uint8)


class Scene:
    """One picture, converted only if it is searched."""

    def __init__(self, searcher: Searcher, frame: av.VideoFrame, time_ms: int, number: int) -> None:
        self._number = number
        self.time_ms = time_ms
        self.known: list[Box] = []  # those that are on a trail
        self.byte_count = sum(plane.buffer_size for plane in frame.planes)
        self._searcher = searcher
        self._frame = frame
        self._everywhere: list[Box] | None = None

    @cached_property
    def _pixels(self) -> Pixels:
        return self._searcher.upright(self._frame)

    def near(self, face: Box, least_score: float) -> list[Box]:
        return self._searcher.near(self._pixels, face, least_score)

    def everywhere(self, least_score: float) -> list[Box]:
        if self._everywhere is None:
            self._everywhere = self._searcher.everywhere(self._pixels, least_score, self._number)
        return self._everywhere

    def set_aside(self) -> None:
        """Keep only the decoded frame, which is the smaller. Most are never looked at again."""
        vars(self).pop("_pixels", None)
