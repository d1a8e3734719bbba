"""`detect_faces`: a moving box for each face, over every picture that shows it."""

from bisect import bisect_right
from itertools import count
from typing import Any

import av
import orjson

from fragline.definitions.step_types import FACE_HOLD_MS
from fragline.outputs import MAX_ANNOTATIONS, MAX_OUTPUT_BYTES, Output
from fragline.spans import Span, merge_spans
from stepruntime.decode.source import CodedPicture
from stepruntime.decode.video.consumer import FrameConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.errors import StepError
from stepruntime.steps.detect_faces.boxes import Face, keyframes, one_at_a_time
from stepruntime.steps.detect_faces.search import Scene, Searcher
from stepruntime.steps.detect_faces.tracker import Tracker, Trail
from stepruntime.steps.detect_faces.yunet import load_yunet

_SLACKS = (0.05, 0.25)  # looser boxes need fewer keyframes, should the output be too large
_FOREHEAD = 0.1  # the detector's box stops short of the hair
_ROOM_FOR_METADATA_BYTES = 64
_MOST_DAMAGED_SPANS = 1000


class Consumer(FrameConsumer):
    def __init__(self, context: VideoStepContext) -> None:
        super().__init__(context)
        models, parent = context.job.models, context.parent
        model = load_yunet(models.face, models.thread_count, parent)
        self._searcher = Searcher(model, context.job.video.track, parent.note_progress)
        self._tracker = Tracker(context.options["every_ms"], context.options["min_confidence"])
        self._last_start: int | None = None
        self._numbers = count()
        self._damaged: list[Span] = []

    def note_damage(self, picture: CodedPicture) -> None:
        super().note_damage(picture)
        if self.owns(picture):
            start_ms, end_ms = self._clock.to_ms(picture.start), self._clock.to_ms(picture.end)
            self._damaged.append((start_ms, max(end_ms, start_ms + 1)))

    def choose(self, unit: DecodeUnit) -> set[int]:
        """Choose the core's pictures, and those just before, whose faces reach into it."""
        from_ms, until_ms = self._core[0] - FACE_HOLD_MS, self._core[1]
        return {p.number for p in unit.shown if from_ms <= self._clock.to_ms(p.start) < until_ms}

    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        is_next = self._last_start is None or picture.start > self._last_start
        if is_next and len(self._tracker.trails) <= MAX_ANNOTATIONS:
            scene = Scene(
                self._searcher, frame, self._clock.to_ms(picture.start), next(self._numbers)
            )
            self._tracker.see(scene, follows_seam=self._last_start is None and self._core[0] > 0)
            self._last_start = picture.start

    def finish(self) -> Output:
        self._tracker.finish(is_at_seam=self._context.job.is_window)
        found = self._tracker.trails
        in_core = (each for each in found if each.sightings[-1][0] + FACE_HOLD_MS > self._core[0])
        trails = sorted(in_core, key=lambda trail: trail.sightings[0][0])
        for slack in _SLACKS if len(found) <= MAX_ANNOTATIONS else ():
            faces = [self._annotation(*each, slack) for each in enumerate(trails)]
            output = self.output(faces, face_count=len(faces))
            if damaged := merge_spans(self._damaged):
                is_few = len(damaged) <= _MOST_DAMAGED_SPANS
                spans = damaged if is_few else [(damaged[0][0], damaged[-1][1])]
                output["metadata"]["damaged_spans_ms"] = [list(span) for span in spans]
            if len(orjson.dumps(output)) <= MAX_OUTPUT_BYTES - _ROOM_FOR_METADATA_BYTES:
                return output
        message = (
            "The faces do not fit in one output, and none may be left out. Use shorter windows."
        )
        raise StepError("output_too_large", message)

    def _annotation(self, number: int, trail: Trail, slack: float) -> dict[str, Any]:
        first = max(0, bisect_right(trail.sightings, self._core[0] - 1, key=lambda s: s[0]) - 1)
        heads = one_at_a_time(
            (max(time_ms, self._core[0]), _with_forehead(face))
            for time_ms, face in trail.sightings[first:]
        )
        return {
            "kind": "face",
            "start_ms": max(self._core[0], heads[0][0] - trail.lead_ms),
            "end_ms": min(self._core[1], trail.sightings[-1][0] + FACE_HOLD_MS),
            "confidence": round(max(face.score for _, face in heads), 3),
            "track_id": f"{self._core[0]}.{number}",
            "keyframes": keyframes(heads, slack),
        }


def _with_forehead(face: Face) -> Face:
    across, down = face.width * _FOREHEAD, face.height * _FOREHEAD
    return (
        face._replace(top=face.top - down),
        face._replace(right=face.right + across),
        face._replace(bottom=face.bottom + down),
        face._replace(left=face.left - across),
    )[face.turns]
