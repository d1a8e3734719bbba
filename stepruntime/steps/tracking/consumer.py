"""A step that reports moving boxes, none of which may be left out."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import av
import orjson

from fragline.outputs import MAX_ANNOTATIONS, MAX_OUTPUT_BYTES, Output
from fragline.spans import Span, merge_spans
from stepruntime.decode.source import CodedPicture
from stepruntime.decode.video.consumer import FrameConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.errors import StepError
from stepruntime.steps.tracking.boxes import Sighting, keyframes, one_at_a_time

_SLACKS = (0.05, 0.25)  # looser boxes need fewer keyframes, should the output be too large
_ROOM_FOR_METADATA_BYTES = 64
_MOST_DAMAGED_SPANS = 1000


class Followed(NamedTuple):
    """One thing, and for how long it is covered. Its sightings may begin earlier."""

    start_ms: int
    end_ms: int
    sightings: Sequence[Sighting]


class TrackingConsumer(FrameConsumer):
    count_field: ClassVar[str]
    model_name: str

    def __init__(self, context: VideoStepContext) -> None:
        super().__init__(context)
        self._last_start: int | None = None
        self._damaged: list[Span] = []

    @property
    @abstractmethod
    def trail_count(self) -> int: ...

    @abstractmethod
    def follow(self, frame: av.VideoFrame, time_ms: int) -> None:
        """Take the next picture."""

    @abstractmethod
    def followed(self) -> list[Followed]:
        """End the search, and return what was found."""

    def note_damage(self, picture: CodedPicture) -> None:
        super().note_damage(picture)
        if self.owns(picture):
            start_ms, end_ms = self._clock.to_ms(picture.start), self._clock.to_ms(picture.end)
            self._damaged.append((start_ms, max(end_ms, start_ms + 1)))

    def choose(self, unit: DecodeUnit) -> set[int]:
        """Choose the core's pictures, and those just before, whose boxes reach into it."""
        from_ms, until_ms = self._core[0] - self._context.step_type.lead_ms, self._core[1]
        return {p.number for p in unit.shown if from_ms <= self._clock.to_ms(p.start) < until_ms}

    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        is_next = self._last_start is None or picture.start > self._last_start
        if is_next and self.trail_count <= MAX_ANNOTATIONS:
            self.follow(frame, self._clock.to_ms(picture.start))
            self._last_start = picture.start

    def finish(self) -> Output:
        found = [each for each in self.followed() if each.end_ms > each.start_ms]
        found.sort(key=lambda each: each.sightings[0][0])
        for slack in _SLACKS if self.trail_count <= MAX_ANNOTATIONS else ():
            annotations = [self._annotation(*each, slack) for each in enumerate(found)]
            output = self.output(
                annotations, model=self.model_name, **{self.count_field: len(annotations)}
            )
            if damaged := merge_spans(self._damaged):
                is_few = len(damaged) <= _MOST_DAMAGED_SPANS
                spans = damaged if is_few else [(damaged[0][0], damaged[-1][1])]
                output["metadata"]["damaged_spans_ms"] = [list(span) for span in spans]
            if len(orjson.dumps(output)) <= MAX_OUTPUT_BYTES - _ROOM_FOR_METADATA_BYTES:
                return output
        message = (
            "The boxes do not fit in one output, and none may be left out. Use shorter windows."
        )
        raise StepError("output_too_large", message)

    def _annotation(self, number: int, found: Followed, slack: float) -> dict[str, Any]:
        start_ms, end_ms, sightings = found
        first = max(0, bisect_right(sightings, start_ms - 1, key=lambda each: each[0]) - 1)
        boxes = one_at_a_time((max(time_ms, start_ms), box) for time_ms, box in sightings[first:])
        (kind,) = self._context.step_type.reports
        return {
            "kind": kind,
            "start_ms": start_ms,
            "end_ms": min(self._core[1], end_ms),
            "confidence": round(max(box.score for _, box in boxes), 3),
            "track_id": f"{self._core[0]}.{number}",
            "keyframes": keyframes(boxes, slack),
        }
