"""What a step that looks at pictures provides. Several share one decode."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, Self

import av

from fragline.definitions.step_types import StepType
from fragline.outputs import Output
from stepruntime.decode.source import CodedPicture, ParentChannel, SampleSource
from stepruntime.decode.video.decode_units import DecodeUnit
from stepruntime.errors import StepError
from stepruntime.process.protocol import Returned, VideoJob


class VideoStepContext(NamedTuple):
    job: VideoJob
    step_number: int
    step_type: StepType
    options: dict[str, Any]
    source: SampleSource
    before: list[CodedPicture]  # the last two shown before the core
    parent: ParentChannel


class Decode(Protocol):
    def advance(self) -> bool: ...
    def failure_of(self, consumer: "FrameConsumer") -> StepError | None: ...


class FrameConsumer(ABC):
    # Whether a neighbour should stand in for a wanted picture that cannot be decoded.
    takes_stand_ins = False
    has_had_enough = False  # so that the pass need not go on for it

    def __init__(self, context: VideoStepContext) -> None:
        self.damaged_count = 0
        self._context = context
        self._clock = context.job.video.clock
        self._core = context.job.core

    def owns(self, picture: CodedPicture) -> bool:
        return self._core[0] <= self._clock.to_ms(picture.start) < self._core[1]

    def note_damage(self, picture: CodedPicture) -> None:
        self.damaged_count += self.owns(picture)

    def output(self, annotations: Iterable[Any] = (), **metadata: Any) -> Output:
        return self._context.step_type.output(self._context.options, annotations, **metadata)

    @abstractmethod
    def choose(self, unit: DecodeUnit) -> set[int]:
        """Return the numbers of the unit's pictures that this step wants. Units come in order."""

    @abstractmethod
    def see(self, picture: CodedPicture, frame: av.VideoFrame, shown: CodedPicture) -> None:
        """Take one picture. `frame` is that of `shown`, which is `picture` unless it stands in."""

    def pull(self, decode: Decode) -> None:  # noqa: B027
        """Draw pictures out of the pass at a pace of one's own, before it is run to its end."""

    def finish(self) -> Output | Returned:
        return self.output()


class BranchingConsumer(FrameConsumer):
    """One that can see several units at once, each through a branch on a thread of its own."""

    @abstractmethod
    def branch(self) -> Self:
        """Return a consumer that sees the pictures that were just chosen, and nothing else."""

    @abstractmethod
    def join(self, branch: Self) -> None:
        """Go on as if this had seen what the branch saw. Branches come in order."""
