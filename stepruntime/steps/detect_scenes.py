"""`detect_scenes`: a cut at each picture whose score reaches the threshold."""

from typing import Any

import av

from fragline.outputs import MAX_ANNOTATIONS, Output
from stepruntime.errors import StepError
from stepruntime.source import Picture
from stepruntime.steps import scenes_output
from stepruntime.video.scores import CutScorer
from stepruntime.video.stretches import Stretch
from stepruntime.video.viewer import Setting, Viewer


class SceneDetector(Viewer):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._threshold: float = setting.options["threshold"]
        self._context = {picture.number for picture in setting.before}
        self._scorer = CutScorer(self._threshold)
        self._cuts: list[dict[str, Any]] = []

    def choose(self, stretch: Stretch) -> set[int]:
        if len(self._cuts) > MAX_ANNOTATIONS:
            return set()
        return {p.number for p in stretch.shown if self.owns(p) or p.number in self._context}

    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        self._note(picture, self._scorer.cut_score(frame))

    def finish(self) -> Output:
        if len(self._cuts) > MAX_ANNOTATIONS:
            message = f"Over {MAX_ANNOTATIONS} cuts. Raise 'threshold', or use shorter windows."
            raise StepError("output_too_large", message)
        return scenes_output(self._cuts)

    def _note(self, picture: Picture, score: float | None) -> None:
        if score is not None and self.owns(picture):
            at_ms = self._clock.to_ms(picture.start)
            cut = {"kind": "scene.cut", "start_ms": at_ms, "end_ms": at_ms}
            self._cuts.append(cut | {"confidence": round(score, 4)})
