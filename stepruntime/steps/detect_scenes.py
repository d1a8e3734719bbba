"""`detect_scenes`: a cut at each picture whose score reaches the threshold."""

from typing import Any, Self

import av

from fragline.outputs import MAX_ANNOTATIONS, Output
from stepruntime.errors import StepError
from stepruntime.source import Picture
from stepruntime.steps import scenes_output
from stepruntime.video.scores import CutScorer
from stepruntime.video.stretches import Stretch
from stepruntime.video.viewer import BranchingViewer, Setting

_COMPARED_COUNT = 2  # a picture's score depends on so many before it


class SceneDetector(BranchingViewer):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._context = {picture.number for picture in setting.before}
        self._scorer = CutScorer(setting.options["threshold"])
        self._cuts: list[dict[str, Any]] = []
        # A branch cannot score its first pictures, and leaves them to the viewer that it joins.
        self._unscored: list[tuple[Picture, av.VideoFrame]] = []
        self._seen_count = self._unscored_count = 0

    def choose(self, stretch: Stretch) -> set[int]:
        if len(self._cuts) > MAX_ANNOTATIONS:
            return set()
        return {p.number for p in stretch.shown if self.owns(p) or p.number in self._context}

    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        score = self._scorer.cut_score(frame)
        self._seen_count += 1
        if self._seen_count <= self._unscored_count:
            self._unscored.append((picture, frame))
        elif score is not None and self.owns(picture):
            at_ms = self._clock.to_ms(picture.start)
            cut = {"kind": "scene.cut", "start_ms": at_ms, "end_ms": at_ms}
            self._cuts.append(cut | {"confidence": round(score, 4)})

    def branch(self) -> Self:
        branch = type(self)(self._setting)
        branch._unscored_count = _COMPARED_COUNT
        return branch

    def join(self, branch: Self) -> None:
        for picture, frame in branch._unscored:
            self.see(picture, frame, picture)
        self._cuts += branch._cuts
        if branch._seen_count >= _COMPARED_COUNT:
            self._scorer = branch._scorer

    def finish(self) -> Output:
        if len(self._cuts) > MAX_ANNOTATIONS:
            message = f"Over {MAX_ANNOTATIONS} cuts. Raise 'threshold', or use shorter windows."
            raise StepError("output_too_large", message)
        return scenes_output(self._cuts)
