"""How things move from one grey picture to its neighbour, in either direction of time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stepruntime.steps.tracking.boxes import Box
from stepruntime.steps.tracking.pictures import Pixels

_MOST_CORNERS = 24  # of a box
_LEAST_AREA_SIDE = 32
_MOST_SWERVE = 4  # pixels
_PATCH = (13, 13)
_LEVELS = (0, 4)  # an overlay stands still, and the coarse levels would follow what is behind it
_MOST_PATCH_ERROR = 30  # in grey levels
_ZOOMS = (0.8, 1.25)  # the least and most that is believed between two pictures

_NONE: Any = None  # for arrays that OpenCV takes to be optional, and its stubs do not
_THUMBNAIL = (320, 180)
_CHANGED_LEVELS = 24
_CUT_SHARE = 0.06  # road footage has under 0.03, and another moment of the same drive over 0.16


class Move(NamedTuple):
    """Scales about the picture's corner, and then shifts by shares of the picture."""

    zoom: float = 1
    across: float = 0
    down: float = 0

    def of(self, box: Box) -> Box:
        left, top, right, bottom = (edge * self.zoom for edge in box[:4])
        across, down = self.across, self.down
        return Box(left + across, top + down, right + across, bottom + down, box.score)


def moves_of(
    boxes: Sequence[tuple[Box, Move | None]], here: Pixels, there: Pixels
) -> list[Move | None]:
    """Return how each box moves from here to there, or None where that cannot be seen.

    Each comes with its last move, if one was seen.
    """
    corners = [_corners(here, box) for box, _ in boxes]
    if here.shape != there.shape or not any(map(len, corners)):
        return [None] * len(boxes)
    starts = np.concatenate(corners)
    ends, errors = starts.copy(), np.full(len(starts), float(_MOST_PATCH_ERROR))
    for level in _LEVELS:
        found, is_found, error = cv2.calcOpticalFlowPyrLK(
            here, there, starts, starts.copy(), winSize=_PATCH, maxLevel=level
        )
        error = np.where(is_found, error, np.float32("inf")).ravel()  # else it is left unset
        is_better = error < errors
        ends[is_better], errors[is_better] = found[is_better], error[is_better]
    parts = np.split(np.arange(len(starts)), np.cumsum([*map(len, corners)])[:-1])
    kept = (part[errors[part] < _MOST_PATCH_ERROR] for part in parts)
    return [
        _move(starts[each], ends[each], last, here.shape)
        for each, (_, last) in zip(kept, boxes, strict=True)
    ]


def _corners(picture: Pixels, box: Box) -> NDArray[Any]:
    height, width = picture.shape
    left, right = _widened(box.left * width, box.right * width, width)
    top, bottom = _widened(box.top * height, box.bottom * height, height)
    area = picture[top:bottom, left:right]
    apart = max(2, max(area.shape) / _MOST_CORNERS)
    found = cv2.goodFeaturesToTrack(area, _MOST_CORNERS, 0.05, apart) if area.size else None
    corners = np.empty((0, 2)) if found is None else found.reshape(-1, 2)
    return np.asarray(np.add(corners, (left, top)), np.float32)


def _widened(low: float, high: float, size: int) -> tuple[int, int]:
    """Small text moves with what it is on. At the picture's edge, nothing can be followed."""
    more, margin = max(0, _LEAST_AREA_SIDE - (high - low)) / 2, _PATCH[0] // 2
    first, end = (min(max(round(at), margin), size - margin) for at in (low - more, high + more))
    return first, end


def _move(
    starts: NDArray[Any], ends: NDArray[Any], last: Move | None, shape: tuple[int, ...]
) -> Move | None:
    if last:  # text that passes under an overlay goes on, though the overlay's corners are more
        expected = starts * last.zoom + (last.across * shape[1], last.down * shape[0])
        if (goes_on := np.hypot(*(ends - expected).T) < _MOST_SWERVE).sum() >= 3:
            starts, ends = starts[goes_on], ends[goes_on]
    if len(starts) < 3:
        return None
    fit, agrees = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=1)
    if fit is None or agrees.sum() < 3:
        return None
    zoom, is_kept = float(np.hypot(fit[0, 0], fit[1, 0])), agrees.ravel() > 0
    across, down = (ends[is_kept] - zoom * starts[is_kept]).mean(0).tolist()
    return Move(zoom, across / shape[1], down / shape[0]) if _ZOOMS[0] < zoom < _ZOOMS[1] else None


class Cuts:
    """Tells when motion does not explain a picture, so that it may show anything."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._places = np.dstack(np.meshgrid(*map(np.arange, _THUMBNAIL))).astype(np.float32)
        self._last: cv2.typing.MatLike | None = None

    def is_before(self, picture: Pixels) -> bool:
        """Take the next picture, and return whether a cut comes before it."""
        last, self._last = self._last, cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if last is None:
            return True
        sources = self._places + self._flow.calc(self._last, last, _NONE)
        expected = cv2.remap(last, sources, _NONE, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return bool((cv2.absdiff(expected, self._last) > _CHANGED_LEVELS).mean() > _CUT_SHARE)
