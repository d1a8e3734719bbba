"""`detect_faces`: a moving box for each face, over every picture that shows it."""

from itertools import count

import av

from fragline.definitions.step_types import FACE_HOLD_MS
from stepruntime.decode.video.consumer import VideoStepContext
from stepruntime.steps.detect_faces.search import Scene, Searcher
from stepruntime.steps.detect_faces.tracker import Tracker
from stepruntime.steps.detect_faces.yunet import load_yunet
from stepruntime.steps.tracking.boxes import Box
from stepruntime.steps.tracking.consumer import Followed, TrackingConsumer

_FOREHEAD = 0.1  # the detector's box stops short of the hair


class Consumer(TrackingConsumer):
    count_field = "face_count"

    def __init__(self, context: VideoStepContext) -> None:
        super().__init__(context)
        models, parent = context.job.models, context.parent
        model = load_yunet(models.face, models.thread_count, parent)
        self.model_name = model.name
        self._searcher = Searcher(model, context.job.video.track, parent.note_progress)
        self._tracker = Tracker(context.options["every_ms"], context.options["min_confidence"])
        self._numbers = count()

    @property
    def trail_count(self) -> int:
        return len(self._tracker.trails)

    def follow(self, frame: av.VideoFrame, time_ms: int) -> None:
        number = next(self._numbers)
        scene = Scene(self._searcher, frame, time_ms, number)
        self._tracker.see(scene, follows_seam=number == 0 and self._core[0] > 0)

    def followed(self) -> list[Followed]:
        self._tracker.finish(is_at_seam=self._context.job.is_window)
        return [
            Followed(
                max(self._core[0], trail.sightings[0][0] - trail.lead_ms),
                trail.sightings[-1][0] + FACE_HOLD_MS,
                [(time_ms, _with_forehead(face)) for time_ms, face in trail.sightings],
            )
            for trail in self._tracker.trails
        ]


def _with_forehead(face: Box) -> Box:
    across, down = face.width * _FOREHEAD, face.height * _FOREHEAD
    return (
        face._replace(top=face.top - down),
        face._replace(right=face.right + across),
        face._replace(bottom=face.bottom + down),
        face._replace(left=face.left - across),
    )[face.turns]
