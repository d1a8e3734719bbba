"""`detect_scenes`: a cut at each picture whose score reaches the threshold."""

from collections import deque
from typing import Any, Self

import av

from fragline.outputs import MAX_ANNOTATIONS, Output
from stepruntime.decode.source import Picture
from stepruntime.decode.video.scores import CutScorer
from stepruntime.decode.video.stretches import Stretch
from stepruntime.decode.video.tails import Tails
from stepruntime.decode.video.viewer import BranchingViewer, Setting
from stepruntime.errors import StepError

_COMPARED_COUNT = 2  # a picture's score depends on so many before it
_TAILS = Tails(limit_bytes=32 << 20)  # five of 1080p, more streams than one process keeps up with


class Consumer(BranchingViewer):
    def __init__(self, setting: Setting, is_branch: bool = False) -> None:
        super().__init__(setting)
        self._scorer = CutScorer(setting.options["threshold"])
        self._cuts: list[dict[str, Any]] = []
        self._latest: deque[tuple[Picture, av.VideoFrame]] = deque(maxlen=_COMPARED_COUNT)
        # A branch cannot score its first pictures, and leaves them to the viewer that it joins.
        self._is_branch = is_branch
        self._unscored: list[tuple[Picture, av.VideoFrame]] = []
        self._context = {picture.number for picture in setting.before}
        if not is_branch and (frames := _TAILS.take(setting.before)):
            self._context.clear()
            for picture, frame in zip(setting.before, frames, strict=True):
                self.see(picture, frame, picture)

    def choose(self, stretch: Stretch) -> set[int]:
        if len(self._cuts) > MAX_ANNOTATIONS:
            return set()
        return {p.number for p in stretch.shown if self.owns(p) or p.number in self._context}

    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        score = self._scorer.cut_score(frame)
        self._latest.append((picture, frame))
        if self._is_branch and len(self._unscored) < _COMPARED_COUNT:
            self._unscored.append((picture, frame))
        elif score is not None and self.owns(picture):
            at_ms = self._clock.to_ms(picture.start)
            cut = {"kind": "scene.cut", "start_ms": at_ms, "end_ms": at_ms}
            self._cuts.append(cut | {"confidence": round(score, 4)})

    def branch(self) -> Self:
        return type(self)(self._setting, is_branch=True)

    def join(self, branch: Self) -> None:
        for picture, frame in branch._unscored:
            self.see(picture, frame, picture)
        self._cuts += branch._cuts
        if len(branch._latest) == _COMPARED_COUNT:
            self._scorer, self._latest = branch._scorer, branch._latest

    def finish(self) -> Output:
        if len(self._cuts) > MAX_ANNOTATIONS:
            message = f"Over {MAX_ANNOTATIONS} cuts. Raise 'threshold', or use shorter windows."
            raise StepError("output_too_large", message)
        if self._setting.job.is_window and self._latest and not self.damaged_count:
            _TAILS.keep(*zip(*self._latest, strict=True))
        return self.output(self._cuts, cut_count=len(self._cuts))
