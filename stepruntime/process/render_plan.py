"""What a render hides, and when."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fragline.spans import Span, merge_spans


class Edges(NamedTuple):
    """A rectangle, in shares of the picture."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of(cls, box: Mapping[str, float], pad: float = 0) -> "Edges":
        x, y, w, h = (box[name] for name in "xywh")
        return cls(x - w * pad, y - h * pad, x + w * (1 + pad), y + h * (1 + pad))


class MovingBox(NamedTuple):
    start_ms: int
    end_ms: int  # the first time that it does not cover
    times_ms: Sequence[int]
    places: Sequence[Edges]

    def at(self, time_ms: int) -> Edges:
        after = bisect_right(self.times_ms, time_ms)
        if after in (0, len(self.places)):
            return self.places[max(0, after - 1)]
        from_ms, until_ms = self.times_ms[after - 1 : after + 1]
        share = (time_ms - from_ms) / (until_ms - from_ms)
        pairs = zip(self.places[after - 1], self.places[after], strict=True)
        return Edges(*(a + (b - a) * share for a, b in pairs))

    def on_picture(self, shown: Span) -> list[Edges]:
        """Return the box as the picture appears, and at each keyframe while that is shown."""
        first, end = bisect_right(self.times_ms, shown[0]), bisect_left(self.times_ms, shown[1])
        return [self.at(shown[0]), *self.places[first:end]]


class Reading(NamedTuple):
    """A window of a detector, and how many of the file's fragments had arrived when it ran."""

    start_ms: int
    end_ms: int
    fragment_count: int


class RenderPlan(NamedTuple):
    boxes: Sequence[MovingBox] = ()  # by start
    zones: Sequence[Edges] = ()
    mutes: Sequence[Span] = ()  # in order, and apart
    readings: Mapping[str, Sequence[Sequence[Reading]]] = {}  # by kind of track, for each detector

    def was_checked(self, kind: str, time_ms: int, fragment_number: int) -> bool:
        """Return whether a sample had arrived when its window was read."""
        # If not, it may hold anything.
        for windows in self.readings.get(kind, ()):
            after = bisect_right(windows, time_ms, key=lambda window: window.start_ms)
            window = windows[after - 1] if after else None
            if window and time_ms < window.end_ms and fragment_number >= window.fragment_count:
                return False
        return True


def moving_box(annotation: Mapping[str, Any], pad: float, file_end_ms: int) -> MovingBox:
    keyframes, end_ms = annotation["keyframes"], annotation["end_ms"]
    # A keyframe at its very end speaks of the picture that starts there.
    covers_end = end_ms in (keyframes[-1]["t_ms"], file_end_ms)
    times_ms = [each["t_ms"] for each in keyframes]
    places = [Edges.of(each, pad) for each in keyframes]
    return MovingBox(annotation["start_ms"], end_ms + covers_end, times_ms, places)


def whole_picture(span: Span, file_end_ms: int) -> MovingBox:
    """Return a box over all of each picture that is on screen in the span."""
    start_ms, end_ms = span
    return MovingBox(start_ms, end_ms + (end_ms >= file_end_ms), [start_ms], [Edges(0, 0, 1, 1)])


def length_ms(spans: Iterable[Span]) -> int:
    """Return the time that the spans cover, counting overlaps once."""
    return sum(end_ms - start_ms for start_ms, end_ms in merge_spans(spans))


class BoxSweep:
    """Finds each picture's boxes in one pass through time."""

    def __init__(self, plan: RenderPlan) -> None:
        self._plan = plan
        self._started_count = 0
        self._current: list[MovingBox] = []

    def on_picture(self, shown: Span) -> list[Edges]:
        """Return the boxes on a picture. Pictures come in the order in which they are shown."""
        boxes = self._plan.boxes
        started_count = bisect_left(boxes, shown[1], self._started_count, key=lambda b: b.start_ms)
        started = [*self._current, *boxes[self._started_count : started_count]]
        self._current = [box for box in started if box.end_ms > shown[0]]
        self._started_count = started_count
        return [*self._plan.zones, *(e for box in self._current for e in box.on_picture(shown))]
