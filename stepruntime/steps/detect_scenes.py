"""`detect_scenes`: a cut at each picture whose score reaches the threshold."""

from collections import deque
from typing import Any, Self

import av

from fragline.outputs import MAX_ANNOTATIONS, Output
from stepruntime.decode.source import CodedPicture
from stepruntime.decode.video.consumer import BranchingConsumer, VideoStepContext
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.decode.video.last_frames import LastFramesCache
from stepruntime.decode.video.scores import CutScorer
from stepruntime.errors import StepError

_COMPARED_COUNT = 2  # a picture's score depends on so many before it
_LAST_FRAMES = LastFramesCache(32 << 20)  # five streams of 1080p, more than one process decodes


class Consumer(BranchingConsumer):
    def __init__(self, context: VideoStepContext, is_branch: bool = False) -> None:
        super().__init__(context)
        self._scorer = CutScorer(context.options["threshold"])
        self._cuts: list[dict[str, Any]] = []
        self._latest: deque[tuple[CodedPicture, av.VideoFrame]] = deque(maxlen=_COMPARED_COUNT)
        # A branch cannot score its first pictures, and leaves them to the consumer that it joins.
        self._is_branch = is_branch
        self._unscored: list[tuple[CodedPicture, av.VideoFrame]] = []
        self._compared = {picture.number for picture in context.before}
        if not is_branch and (frames := _LAST_FRAMES.take(context.before)):
            self._compared.clear()
            for picture, frame in zip(context.before, frames, strict=True):
                self.see(picture, frame, picture)

    def choose(self, unit: DecodeUnit) -> set[int]:
        if len(self._cuts) > MAX_ANNOTATIONS:
            return set()
        return {p.number for p in unit.shown if self.owns(p) or p.number in self._compared}

    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        score = self._scorer.cut_score(frame)
        self._latest.append((picture, frame))
        if self._is_branch and len(self._unscored) < _COMPARED_COUNT:
            self._unscored.append((picture, frame))
        elif score is not None and self.owns(picture):
            at_ms = self._clock.to_ms(picture.start)
            cut = {"kind": "scene.cut", "start_ms": at_ms, "end_ms": at_ms}
            self._cuts.append(cut | {"confidence": round(score, 4)})

    def branch(self) -> Self:
        return type(self)(self._context, is_branch=True)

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
        if self._context.job.is_window and self._latest and not self.damaged_count:
            _LAST_FRAMES.keep(*zip(*self._latest, strict=True))
        return self.output(self._cuts, cut_count=len(self._cuts))
