"""`detect_faces`: a moving box for each face, over every picture that shows it."""

from typing import Any

import av
import orjson

from fragline.outputs import MAX_ANNOTATIONS, MAX_OUTPUT_BYTES, Output
from stepruntime.errors import StepError
from stepruntime.faces.boxes import Face, keyframes
from stepruntime.faces.search import Scene, Searcher
from stepruntime.faces.tracker import HOLD_MS, Tracker, Trail
from stepruntime.faces.yunet import load_yunet
from stepruntime.source import Picture
from stepruntime.steps import faces_output
from stepruntime.video.stretches import Stretch
from stepruntime.video.viewer import Setting, Viewer

_SLACKS = (0.05, 0.25)  # looser boxes need fewer keyframes, should the output be too large
_FOREHEAD = 0.1  # the detector's box stops short of the hair
_ROOM_FOR_METADATA_BYTES = 64


class FaceFinder(Viewer):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        models, worker = setting.job.models, setting.worker
        model = load_yunet(models.face, models.thread_count, worker)
        self._searcher = Searcher(model, setting.job.video.track, worker.note_progress)
        self._tracker = Tracker(setting.options["every_ms"], setting.options["min_confidence"])
        self._last_ms = -1

    def choose(self, stretch: Stretch) -> set[int]:
        return {picture.number for picture in stretch.shown if self.owns(picture)}

    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        time_ms = self._clock.to_ms(picture.start)
        if time_ms > self._last_ms and len(self._tracker.trails) <= MAX_ANNOTATIONS:
            self._last_ms = time_ms
            self._tracker.see(Scene(self._searcher, frame, time_ms))

    def finish(self) -> Output:
        self._tracker.finish()
        trails = sorted(self._tracker.trails, key=lambda trail: trail.sightings[0][0])
        for slack in _SLACKS if len(trails) <= MAX_ANNOTATIONS else ():
            output = faces_output([self._annotation(*each, slack) for each in enumerate(trails)])
            if len(orjson.dumps(output)) <= MAX_OUTPUT_BYTES - _ROOM_FOR_METADATA_BYTES:
                return output
        message = (
            "The faces do not fit in one output, and none may be left out. Use shorter windows."
        )
        raise StepError("output_too_large", message)

    def _annotation(self, number: int, trail: Trail, slack: float) -> dict[str, Any]:
        heads = [(time_ms, _with_forehead(face)) for time_ms, face in trail.sightings]
        return {
            "kind": "face",
            "start_ms": max(self._core[0], heads[0][0] - trail.lead_ms),
            "end_ms": min(self._core[1], heads[-1][0] + HOLD_MS),
            "confidence": round(max(face.score for _, face in heads), 3),
            "track_id": f"{self._core[0]}.{number}",
            "keyframes": keyframes(heads, slack),
        }


def _with_forehead(face: Face) -> Face:
    return face._replace(top=face.top - face.height * _FOREHEAD)
