"""Follows each face through every picture, forwards and backwards from where it is first found.

Each whole picture is searched. With a long `every_ms`, that is done only now and then, or when a
face is not where it just was.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from fragline.definitions.step_types import FACE_HOLD_MS
from stepruntime.steps.detect_faces.search import Scene
from stepruntime.steps.tracking.boxes import Box, Sighting

_SCORE_TO_GO_ON = 0.4  # a known face needs less proof than a new one
_MOST_HELD_BYTES = 256 << 20
_EVERY_PICTURE_MS = 200  # up to the default, which stored definitions have written out


@dataclass(eq=False)
class Trail:
    sightings: list[Sighting]
    lead_ms: int = FACE_HOLD_MS  # how long before its first sighting it may have been there

    @property
    def last(self) -> Box:
        return self.sightings[-1][1]

    def is_lost_by(self, time_ms: int) -> bool:
        return abs(time_ms - self.sightings[-1][0]) > FACE_HOLD_MS


class Tracker:
    def __init__(self, every_ms: int, min_confidence: float) -> None:
        self.trails: list[Trail] = []
        self._every_ms = every_ms
        self._new_score = min_confidence
        self._known_score = min(min_confidence, _SCORE_TO_GO_ON)
        self._alive: list[Trail] = []
        self._recent: deque[Scene] = deque()
        self._recent_bytes = 0
        self._has_forgotten = False
        self._next_search_ms = 0

    def see(self, scene: Scene, follows_seam: bool = False) -> None:
        """Take the next picture. A face at a seam may be one that the neighbouring window knows."""
        is_due = scene.time_ms >= self._next_search_ms or self._every_ms <= _EVERY_PICTURE_MS
        if is_due:
            self._next_search_ms = (scene.time_ms // self._every_ms + 1) * self._every_ms
        self._start_trails(scene, self._follow(self._alive, scene, is_due), follows_seam)
        self._alive = [trail for trail in self._alive if not trail.is_lost_by(scene.time_ms)]
        self._remember(scene)

    def finish(self, is_at_seam: bool) -> None:
        """Search the last picture too, for a face that came after the last search."""
        if self._recent:
            scene = self._recent.pop()
            faces = _others(scene.everywhere(self._known_score), scene.known)
            self._start_trails(scene, faces, is_at_seam)

    def _follow(self, trails: list[Trail], scene: Scene, is_due: bool) -> list[Box]:
        """Return the faces that are of no trail, if it came to a search of the whole picture."""
        taken: list[Box] = []

        def go_on(trail: Trail, faces: Iterable[Box]) -> bool:
            alike = (f for f in _others(faces, taken) if 1 / 2 < f.height / trail.last.height < 2)
            if nearest := min(alike, key=trail.last.distance, default=None):
                trail.sightings.append((scene.time_ms, nearest))
                taken.append(nearest)
            return nearest is not None

        missed = [t for t in trails if not go_on(t, scene.near(t.last, self._known_score))]
        if not missed and not is_due:
            return []
        faces = scene.everywhere(self._known_score)
        for trail in missed:
            # Far off it is a trail of its own, or the box would sweep across all that lies between.
            go_on(trail, (face for face in faces if trail.last.distance(face) < 3))
        return _others(faces, taken)

    def _start_trails(self, scene: Scene, faces: list[Box], is_at_seam: bool) -> None:
        """Begin a trail for each face, and follow it back through the pictures not searched."""
        new = [
            Trail([(scene.time_ms, f)]) for f in faces if is_at_seam or f.score >= self._new_score
        ]
        self.trails += new
        self._alive += new
        started, going_back = list(new), new
        for earlier in reversed(self._recent) if new else ():
            unknown = self._follow_back(going_back, earlier)
            self.trails += unknown
            started += unknown
            going_back = [t for t in going_back + unknown if not t.is_lost_by(earlier.time_ms)]
            earlier.set_aside()
            if not going_back:
                break
        for trail in going_back if self._has_forgotten else ():
            trail.lead_ms = max(FACE_HOLD_MS, self._every_ms)
        for trail in started:
            trail.sightings.reverse()

    def _follow_back(self, trails: list[Trail], scene: Scene) -> list[Trail]:
        """Return a trail for each face that this search is the first to find."""
        unknown = _others(self._follow(trails, scene, is_due=False), scene.known)
        scene.known += [t.last for t in trails if t.sightings[-1][0] == scene.time_ms]
        new = [face for face in unknown if face.score >= self._new_score]
        scene.known += new
        return [Trail([(scene.time_ms, face)]) for face in new]

    def _remember(self, scene: Scene) -> None:
        scene.known += [t.last for t in self._alive if t.sightings[-1][0] == scene.time_ms]
        scene.set_aside()
        self._recent.append(scene)
        self._recent_bytes += scene.byte_count
        while len(self._recent) > 1 and (
            self._recent[0].time_ms < scene.time_ms - 2 * self._every_ms - FACE_HOLD_MS
            or self._recent_bytes > _MOST_HELD_BYTES
        ):
            self._recent_bytes -= self._recent.popleft().byte_count
            self._has_forgotten = True


def _others(faces: Iterable[Box], known: list[Box]) -> list[Box]:
    return [face for face in faces if not any(face.is_same_as(other) for other in known)]
