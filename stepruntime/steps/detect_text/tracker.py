"""Follows text between the few pictures that are searched.

Whatever a search finds is covered for `TEXT_HOLD_MS` before and after, moving with the picture. So
text stays covered through searches that miss it, or that find only a part of it.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from fragline.definitions.step_types import TEXT_HOLD_MS
from stepruntime.steps.detect_text.motion import Cuts, Move, moves_of
from stepruntime.steps.tracking.boxes import PICTURE, Box, Sighting, around
from stepruntime.steps.tracking.pictures import Pixels

_MOST_HELD_PICTURES = 256
_SAME_SHARE = 0.5  # of the smaller of two boxes, that they share if they are one text
_COVERED_SHARE = 0.9

Search = Callable[[], list[Box]]  # finds the text on one picture


class Scene(NamedTuple):
    time_ms: int
    grey: Pixels
    follows_cut: bool


@dataclass(eq=False)
class Trail:
    found_ms: int  # by a search, for the first time
    boxes: dict[int, Box] = field(default_factory=dict)  # by the time of each picture
    finds: list[Sighting] = field(default_factory=list)  # the recent ones, moved to this picture
    move: Move | None = None  # the last that was seen, which is taken to go on
    end_ms: int | None = None

    @property
    def box(self) -> Box:
        return around(box for _, box in self.finds)

    def cover(self, time_ms: int, *boxes: Box) -> None:
        """Cover more of a picture. Where text swerves, it is safest to cover both ways."""
        self.boxes[time_ms] = around((*boxes, self.boxes.get(time_ms, boxes[0])))


class Tracker:
    def __init__(self, every_ms: int) -> None:
        self.trails: list[Trail] = []
        self._every_ms = every_ms
        self._cuts = Cuts()
        self._alive: list[Trail] = []
        self._recent = deque[Scene](maxlen=_MOST_HELD_PICTURES)
        self._next_search_ms = 0
        self._put_off: Search | None = None

    def see(self, time_ms: int, grey: Pixels, search: Search) -> None:
        """Take the next picture."""
        is_resized = bool(self._recent) and self._recent[-1].grey.shape != grey.shape
        scene = Scene(time_ms, grey, self._cuts.is_before(grey) or is_resized)
        if scene.follows_cut:
            self.search_last()
        self._go_on(scene)
        self._recent.append(scene)
        while self._recent[0].time_ms < time_ms - TEXT_HOLD_MS:
            self._recent.popleft()
        self._put_off = search
        if scene.follows_cut or time_ms >= self._next_search_ms:
            self._next_search_ms = (time_ms // self._every_ms + 1) * self._every_ms
            self.search_last()

    def search_last(self) -> None:
        """Search the last picture, unless that was done, for text that has just come."""
        search, self._put_off = self._put_off, None
        if search is None:
            return
        time_ms, uncovered = self._recent[-1].time_ms, []
        for box in search():
            trail = self._trail_of(box, time_ms)
            if not trail.finds or trail.box.shared_area(box) < _COVERED_SHARE * box.area:
                uncovered.append((trail, box))
            trail.finds.append((time_ms, box))
            trail.cover(time_ms, box)
        self._go_back(uncovered)

    def _trail_of(self, box: Box, time_ms: int) -> Trail:
        for trail in self._alive:
            known = trail.box
            # Two boxes that cross would make one with much else in it.
            is_compact = around((known, box)).area < 1.5 * max(known.area, box.area)
            if is_compact and known.shared_area(box) > _SAME_SHARE * min(known.area, box.area):
                return trail
        self.trails.append(trail := Trail(time_ms))
        self._alive.append(trail)
        return trail

    def _go_on(self, scene: Scene) -> None:
        if not self._alive:
            return
        last, since_ms = self._recent[-1], scene.time_ms - TEXT_HOLD_MS
        moves = moves_of([(each.box, each.move) for each in self._alive], last.grey, scene.grey)
        for trail, move in zip(self._alive, moves, strict=True):
            # What cannot be followed across a cut is gone, or the search after it finds it anew.
            held = [] if scene.follows_cut and move is None else trail.finds
            expected = (trail.move or move or Move()).of(trail.box)
            trail.move = move or trail.move
            trail.finds = [(t, (trail.move or Move()).of(b)) for t, b in held if t >= since_ms]
            if trail.finds and trail.box.shared_area(PICTURE):
                trail.cover(scene.time_ms, trail.box, expected)
            else:
                trail.end_ms = scene.time_ms
        self._alive = [trail for trail in self._alive if trail.end_ms is None]

    def _go_back(self, finds: list[tuple[Trail, Box]]) -> None:
        going: list[tuple[Trail, Box, Move | None]] = [(*each, None) for each in finds]
        for later, earlier in pairwise(reversed(self._recent)):
            moves = moves_of([each[1:] for each in going], later.grey, earlier.grey)
            came, going = going, []
            for (trail, box, last), move in zip(came, moves, strict=True):
                moved = (move or last or Move()).of(box)
                if (move or not later.follows_cut) and moved.shared_area(PICTURE):
                    trail.cover(earlier.time_ms, moved, last.of(box) if last else moved)
                    going.append((trail, moved, move or last))
