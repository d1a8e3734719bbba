"""Boxes around faces, and the few keyframes that stand for a long row of them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

_LONGEST_STRIDE = 300  # sightings between two keyframes, which bounds the search for the next


class Face(NamedTuple):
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

    def is_same_as(self, other: "Face") -> bool:
        """Return whether two boxes are one face. A much larger one is another, even around this."""
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        smaller = min(self.width * self.height, other.width * other.height)
        return max(width, 0) * max(height, 0) > 0.6 * smaller and self.width < 2 * other.width

    def distance(self, other: "Face") -> float:
        """Return between their middles, in sizes of this one."""
        across = (self.left + self.right - other.left - other.right) / 2 / self.width
        down = (self.top + self.bottom - other.top - other.bottom) / 2 / self.height
        return float(np.hypot(across, down))


Sighting = tuple[int, Face]  # when, in milliseconds


def distinct(faces: Sequence[Face]) -> list[Face]:
    """Return the best of each group that is one face found several times."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda each: -each.score):
        if not any(map(face.is_same_as, kept)):
            kept.append(face)
    return kept


def one_at_a_time(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Merge the sightings of each millisecond into a box around them all."""
    merged = []
    for time_ms, alike in groupby(sightings, lambda sighting: sighting[0]):
        lefts, tops, rights, bottoms, scores, _ = zip(*(face for _, face in alike), strict=True)
        merged.append(
            (time_ms, Face(min(lefts), min(tops), max(rights), max(bottoms), max(scores)))
        )
    return merged


def keyframes(sightings: Sequence[Sighting], slack: float) -> list[dict[str, float]]:
    """Return boxes that cover every sighting as they move linearly, with `slack` on each side."""
    times = np.array([time_ms for time_ms, _ in sightings], np.float64)
    edges = np.array([face[:4] for _, face in sightings])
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
