"""`detect_text`: a moving box for each piece of text, over every picture that shows it."""

import av
import numpy as np

from stepruntime.decode.video.consumer import VideoStepContext
from stepruntime.steps.detect_text.detector import load_detector
from stepruntime.steps.detect_text.tracker import Tracker, Trail
from stepruntime.steps.tracking.boxes import Box
from stepruntime.steps.tracking.consumer import Followed, TrackingConsumer
from stepruntime.steps.tracking.pictures import Upright

_SEARCHED_SIDES = (960, 1920)
_FOLLOWED_SIDES = (640, 960)


class Consumer(TrackingConsumer):
    count_field = "text_count"

    def __init__(self, context: VideoStepContext) -> None:
        super().__init__(context)
        models, track = context.job.models, context.job.video.track
        self._detector = load_detector(models.text, models.thread_count, context.parent)
        self.model_name = self._detector.name
        self._searched = Upright(track, "bgr24", *_SEARCHED_SIDES)
        self._followed = Upright(track, "gray", *_FOLLOWED_SIDES)
        self._tracker = Tracker(context.options["every_ms"])

    @property
    def trail_count(self) -> int:
        return len(self._tracker.trails)

    def follow(self, frame: av.VideoFrame, time_ms: int) -> None:
        def search() -> list[Box]:
            self._context.parent.note_progress()
            least_score = self._context.options["min_confidence"]
            return self._detector.find(self._searched.pixels_of(frame), least_score)

        self._tracker.see(time_ms, np.array(self._followed.pixels_of(frame), order="C"), search)

    def followed(self) -> list[Followed]:
        self._tracker.search_last()
        return [self._covered(trail) for trail in self._tracker.trails]

    def _covered(self, trail: Trail) -> Followed:
        sightings = sorted(trail.boxes.items())
        # The window before cannot know of text that was first found in this one.
        from_ms = 0 if trail.found_ms >= self._core[0] else self._core[0]
        end_ms = self._core[1] if trail.end_ms is None else trail.end_ms
        return Followed(max(from_ms, sightings[0][0]), end_ms, sightings)
