"""Clips whose number plates are at known places, and how many of those a redacted copy hides."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from bench.harness.media import SHARED_MEDIA
from fragline.definitions.step_types import RedactRenderOptions
from stepruntime.process.render_plan import BoxSweep, RenderPlan, moving_box

PLATES = SHARED_MEDIA.parent / "plates"
SIZE = (1280, 720)
READABLE_PX = 40  # a narrower plate has letters of under 5 pixels
GPS_LINE = "N52.520008 E13.404954 63km/h 2026/10/01 14:03:22"
_FRAME_MS = 40
_BOX_PAD = RedactRenderOptions(kinds=["text.visible"]).box_pad

Area = tuple[int, int, int, int]  # left, top, right and bottom, in pixels


class Labelled(NamedTuple):
    pixels: NDArray[np.uint8]
    areas: list[Area]  # of what must be hidden


class Verdict(NamedTuple):
    area_count: int
    missed: list[tuple[int, Area]]  # with the picture's number
    covered_share: float  # of all pixels


def frames() -> list[Labelled]:
    listed = json.loads((PLATES / "boxes.json").read_bytes())["frames"]
    return [
        Labelled(np.asarray(cv2.imread(str(PLATES / each["name"])), np.uint8), each["plates"])
        for each in listed
    ]


def panned(frame: Labelled, count: int = 50) -> Iterator[Labelled]:
    """Zoom in on the first plate as it enters from the left, under a line of GPS that stays."""
    left, top, right, bottom = frame.areas[0]
    middle = np.array([left + right, top + bottom]) / 2
    for number in range(count):
        share = number / (count - 1)
        zoom = 0.6 * 3**share
        shift = np.array([-60 + 1100 * share, 380 + 60 * np.sin(6 * share)]) - middle * zoom
        matrix = np.column_stack([np.eye(2) * zoom, shift])
        pixels = cv2.warpAffine(frame.pixels, matrix, SIZE, borderValue=(90,) * 3).astype(np.uint8)
        edges = (np.reshape(frame.areas, (-1, 2, 2)) * zoom + shift).clip(0, SIZE).round()
        shown = [(a, b, c, d) for a, b, c, d in edges.reshape(-1, 4).astype(int).tolist()]
        readable = [
            each for each in shown if each[2] - each[0] >= READABLE_PX and each[3] > each[1] + 8
        ]
        yield Labelled(pixels, [*readable, _with_gps_line(pixels)])


def _with_gps_line(pixels: NDArray[np.uint8]) -> Area:
    (width, height), _ = cv2.getTextSize(GPS_LINE, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 2)
    cv2.putText(pixels, GPS_LINE, (20, 700), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 2)
    return 20, 700 - height, 20 + width, 700


def write_clip(pictures: Iterable[Labelled], path: Path) -> list[list[Area]]:
    """Write them at 25 a second, and return each one's areas."""
    areas = []
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, options={"crf": "18", "preset": "veryfast"})
        stream.width, stream.height = SIZE
        for each in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(each.pixels, "bgr24")))
            areas.append(each.areas)
        container.mux(stream.encode())
    return areas


def judge(
    areas: list[list[Area]], source: Path, copy: Path, annotations: list[dict[str, Any]]
) -> Verdict:
    """Return which areas are not hidden.

    A hidden one lies in blurred boxes by four fifths, and each third of it has lost half of its
    fine detail.
    """
    missed, covered = [], 0.0
    boxes = (moving_box(each, _BOX_PAD, len(areas) * _FRAME_MS) for each in annotations)
    sweep = BoxSweep(RenderPlan(sorted(boxes, key=lambda box: box.start_ms)))
    for number, (before, after) in enumerate(zip(_greys(source), _greys(copy), strict=True)):
        is_covered = np.zeros(before.shape, bool)
        for box in sweep.on_picture((number * _FRAME_MS, (number + 1) * _FRAME_MS)):
            left, top, right, bottom = (np.clip(box, 0, 1) * (SIZE * 2)).round().astype(int)
            is_covered[top:bottom, left:right] = True
        covered += is_covered.mean()
        for left, top, right, bottom in areas[number]:
            area = np.s_[top:bottom, left:right]
            had, has = (_detail_by_third(picture[area]) for picture in (before, after))
            if is_covered[area].mean() < 0.8 or (has > 0.5 * had).any():
                missed.append((number, (left, top, right, bottom)))
    return Verdict(sum(map(len, areas)), missed, covered / len(areas))


def _greys(path: Path) -> Iterator[NDArray[np.int16]]:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="gray").astype(np.int16)


def _detail_by_third(pixels: NDArray[np.int16]) -> NDArray[np.float64]:
    """The second difference leaves out an even slope, such as a blur of a bright plate makes."""
    bends = np.abs(np.diff(pixels[:, ::2], 2))
    return np.array([third.mean() for third in np.array_split(bends, 3, 1)])
