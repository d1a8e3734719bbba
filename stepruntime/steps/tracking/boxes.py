"""Boxes around things, and the few keyframes that stand for a long row of them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

_LONGEST_STRIDE = 300  # sightings between two keyframes, which bounds the search for the next


class Box(NamedTuple):
    """In shares of the picture as displayed. It may reach outside."""

    left: float
    top: float
    right: float
    bottom: float
    score: float
    turns: int = 0  # quarter turns of the picture, anticlockwise, that set it upright

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return self.width * self.height

    def shared_area(self, other: "Box") -> float:
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(width, 0) * max(height, 0)

    def is_same_as(self, other: "Box") -> bool:
        """Return whether two boxes are one thing. A much larger one, even around it, is not."""
        smaller = min(self.area, other.area)
        return self.shared_area(other) > 0.6 * smaller and self.width < 2 * other.width

    def distance(self, other: "Box") -> float:
        """Return between their middles, in sizes of this one."""
        across = (self.left + self.right - other.left - other.right) / 2 / self.width
        down = (self.top + self.bottom - other.top - other.bottom) / 2 / self.height
        return float(np.hypot(across, down))


PICTURE = Box(0, 0, 1, 1, 0)

Sighting = tuple[int, Box]  # when, in milliseconds


def distinct(boxes: Sequence[Box]) -> list[Box]:
    """Return the best of each group that is one thing found several times."""
    kept: list[Box] = []
    for box in sorted(boxes, key=lambda each: -each.score):
        if not any(map(box.is_same_as, kept)):
            kept.append(box)
    return kept


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms, scores, _ = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms), max(scores))


def one_at_a_time(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Merge the sightings of each millisecond into a box around them all."""
    by_time = groupby(sightings, lambda sighting: sighting[0])
    return [(time_ms, around(box for _, box in alike)) for time_ms, alike in by_time]


def keyframes(sightings: Sequence[Sighting], slack: float) -> list[dict[str, float]]:
    """Return boxes that cover every sighting as they move linearly, with `slack` on each side."""
    times = np.array([time_ms for time_ms, _ in sightings], np.float64)
    edges = np.array([box[:4] for _, box in sightings])
    room = np.tile(edges[:, 2:] - edges[:, :2], 2) * slack
    outwards = np.array([-1, -1, 1, 1])
    grown, edges = np.clip(edges + room * outwards, 0, 1), np.clip(edges, 0, 1)
    kept = [0]
    while (first := kept[-1]) < len(times) - 1:
        reach = range(first + 2, min(first + _LONGEST_STRIDE, len(times)))
        last = first + 1
        for candidate in reach:
            between = slice(first, candidate)
            share = ((times[between] - times[first]) / (times[candidate] - times[first]))[:, None]
            spare = grown[first] + (grown[candidate] - grown[first]) * share - edges[between]
            spare *= outwards
            if (spare < -1e-9).any() or (spare > 3 * room[between]).any():
                break
            last = candidate
        kept.append(last)
    return [_keyframe(int(times[number]), grown[number].tolist()) for number in kept]


def _keyframe(time_ms: int, edges: list[float]) -> dict[str, float]:
    left, top, right, bottom = (round(each * 10_000) for each in edges)
    box = {"x": left, "y": top, "w": right - left, "h": bottom - top}
    return {"t_ms": time_ms} | {name: each / 10_000 for name, each in box.items()}
