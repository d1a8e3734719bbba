"""Blurs boxes of a picture beyond recognition.

A box is reduced to at most nine colours, whatever its size. A blur of fixed strength would leave a
large face readable, and can be partly undone.
"""

import math
from collections.abc import Iterable
from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from fragline.mp4.movie import Track
from stepruntime.process.render_plan import Edges

_MOST_CELLS = 3  # on a side
_LEAST_CELL_PIXELS = 16


def as_stored(box: Edges, track: Track) -> Edges:
    """Map a box from the picture as displayed to the picture as decoded."""
    for _ in range(track.rotation // 90):
        box = Edges(box.top, 1 - box.right, box.bottom, 1 - box.left)
    return Edges(1 - box.right, box.top, 1 - box.left, box.bottom) if track.is_mirrored else box


def obscure(frame: av.VideoFrame, boxes: Iterable[Edges]) -> None:
    """Blur the boxes of a planar 4:2:0 frame, in place."""
    planes = _writable_planes(frame)
    for box in boxes:
        left, right = _in_pairs(box.left, box.right, frame.width)
        top, bottom = _in_pairs(box.top, box.bottom, frame.height)
        cells = [
            min(max(2 * pairs // _LEAST_CELL_PIXELS, 1), _MOST_CELLS)
            for pairs in (bottom - top, right - left)
        ]
        for plane, step in zip(planes, (2, 1, 1), strict=True):
            _smear(plane[top * step : bottom * step, left * step : right * step], *cells)


def blank_outside(frame: av.VideoFrame, shown: Edges) -> None:
    """Paint a planar 4:2:0 frame black around the rectangle, in place."""
    extra_bits = frame.format.components[0].bits - 8
    for plane, size, black in zip(
        _writable_planes(frame), frame.planes, (16, 128, 128), strict=True
    ):
        left, right = (round(share * size.width) for share in (shown.left, shown.right))
        top, bottom = (round(share * size.height) for share in (shown.top, shown.bottom))
        plane[:top] = plane[bottom:] = plane[:, :left] = plane[:, right:] = black << extra_bits


def _writable_planes(frame: av.VideoFrame) -> list[NDArray[Any]]:
    frame.make_writable()  # the decoder predicts later pictures from this one
    kind = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [np.frombuffer(cast(bytes, p), kind).reshape(p.height, -1) for p in frame.planes]


def _in_pairs(low: float, high: float, pixel_count: int) -> tuple[int, int]:
    """Round a range outwards to at least one pair of pixels, as pairs share their colour."""
    count = pixel_count // 2
    first = min(max(math.floor(low * count), 0), count - 1)
    return first, min(max(math.ceil(high * count), first + 1), count)


def _smear(area: NDArray[Any], rows: int, columns: int) -> None:
    bands = np.array_split(area, rows)
    means = [[cell.mean() for cell in np.array_split(band, columns, 1)] for band in bands]
    down, across = _blend(area.shape[0], rows), _blend(area.shape[1], columns)
    area[:] = down @ np.array(means, np.float32) @ across.T + 0.5


def _blend(length: int, cell_count: int) -> NDArray[np.float32]:
    """Return how much each pixel takes from each cell."""
    places = np.clip((np.arange(length) + 0.5) * cell_count / length - 0.5, 0, cell_count - 1)
    away = np.minimum(1, np.abs(places[:, None] - np.arange(cell_count)))
    return np.asarray(np.cos(away * np.pi / 2) ** 2, np.float32)
