"""What a step that looks at pictures provides. Several share one decode."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import av

from fragline.outputs import Output
from stepruntime.messages import Jpeg, VideoJob
from stepruntime.video.source import Picture, Source
from stepruntime.video.stretches import Stretch


class Setting(NamedTuple):
    job: VideoJob
    options: dict[str, Any]
    source: Source
    before: list[Picture]  # the last two shown before the core
    keep_frames: Callable[[list[Jpeg]], None]


class Viewer(ABC):
    # Whether a neighbour should stand in for a wanted picture that cannot be decoded.
    takes_stand_ins = False

    def __init__(self, setting: Setting) -> None:
        self.damaged_count = 0
        self._setting = setting
        self._clock = setting.job.clock
        self._core = setting.job.core

    def owns(self, picture: Picture) -> bool:
        return self._core[0] <= self._clock.to_ms(picture.start) < self._core[1]

    def note_damage(self, picture: Picture) -> None:
        self.damaged_count += self.owns(picture)

    @abstractmethod
    def choose(self, stretch: Stretch) -> set[int]:
        """The numbers of the stretch's pictures that it wants. Stretches come in order."""

    @abstractmethod
    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        """`frame` is that of `shown`, which is `picture` unless it stands in."""

    @abstractmethod
    def finish(self) -> Output: ...
