"""What a step that looks at pictures provides. Several share one decode."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import av

from fragline.definitions.step_types import StepType
from fragline.outputs import Output
from stepruntime.decode.source import Picture, Source, Worker
from stepruntime.decode.video.stretches import Stretch
from stepruntime.process.protocol import VideoJob


class Setting(NamedTuple):
    job: VideoJob
    step_number: int
    step_type: StepType
    options: dict[str, Any]
    source: Source
    before: list[Picture]  # the last two shown before the core
    worker: Worker


class Viewer(ABC):
    # Whether a neighbour should stand in for a wanted picture that cannot be decoded.
    takes_stand_ins = False

    def __init__(self, setting: Setting) -> None:
        self.damaged_count = 0
        self._setting = setting
        self._clock = setting.job.video.clock
        self._core = setting.job.core

    def owns(self, picture: Picture) -> bool:
        return self._core[0] <= self._clock.to_ms(picture.start) < self._core[1]

    def note_damage(self, picture: Picture) -> None:
        self.damaged_count += self.owns(picture)

    def output(self, annotations: Iterable[Any] = (), **metadata: Any) -> Output:
        return self._setting.step_type.output(self._setting.options, annotations, **metadata)

    @abstractmethod
    def choose(self, stretch: Stretch) -> set[int]:
        """The numbers of the stretch's pictures that it wants. Stretches come in order."""

    @abstractmethod
    def see(self, picture: Picture, frame: av.VideoFrame, shown: Picture) -> None:
        """`frame` is that of `shown`, which is `picture` unless it stands in."""

    @abstractmethod
    def finish(self) -> Output: ...


class BranchingViewer(Viewer):
    """One that can see several stretches at once, each through a branch on a thread of its own."""

    @abstractmethod
    def branch(self) -> Self:
        """To see the pictures that were just chosen, and nothing else."""

    @abstractmethod
    def join(self, branch: Self) -> None:
        """Goes on as if it had seen what the branch saw. Branches come in order."""
