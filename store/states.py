"""The states of files, clips, runs, steps and tasks, and every change of state that is allowed.

The database refuses any other state, and code that changes one calls `Machine.check`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from fragline.resources import ClipStatus, RunStatus, StepStatus

FileState = Literal["receiving", "processing", "ready", "failed", "deleted"]
FileStage = Literal["created", "uploading", "processing"]  # what users see of `receiving`

S = TypeVar("S", bound=str)


@dataclass(frozen=True)
class Machine(Generic[S]):
    subject: str
    transitions: Mapping[S, tuple[S, ...]]  # by state, where it may go; the first is the start

    def check(self, old: S, new: S) -> S:
        """Return the new state, or raise if the old one cannot lead to it."""
        if new != old and new not in self.transitions[old]:
            raise RuntimeError(f"A {self.subject} cannot go from {old} to {new}.")
        return new


# A file that failed for want of an index is taken up again once that can be rebuilt.
FILE = Machine[FileState](
    "file",
    {
        "receiving": ("processing", "failed", "deleted"),
        "processing": ("ready", "failed", "deleted"),
        "ready": ("failed", "deleted"),
        "failed": ("receiving", "deleted"),
        "deleted": (),
    },
)

CLIP = Machine[ClipStatus](
    "clip",
    {
        "waiting_for_device": ("processing", "failed", "cancelled"),
        "processing": ("ready", "failed", "cancelled"),
        "ready": (),
        "failed": (),
        "cancelled": (),
    },
)

# A retry reopens a run that has ended. One that is in a batch is then pending until there is room.
RUN = Machine[RunStatus](
    "run",
    {
        "pending": ("running", "failed", "cancelled"),
        "running": ("succeeded", "filtered", "failed", "cancelled"),
        "succeeded": ("pending", "running"),
        "filtered": ("pending", "running"),
        "failed": ("pending", "running"),
        "cancelled": ("pending", "running"),
    },
)

OPEN: tuple[StepStatus, ...] = ("pending", "ready", "running", "waiting_external", "waiting_review")
FINISHED: tuple[StepStatus, ...] = ("succeeded", "failed", "skipped")
_ENDED: tuple[StepStatus, ...] = (*FINISHED, "cancelled")

STEP = Machine[StepStatus](
    "step",
    {
        "pending": ("ready", *_ENDED),
        "ready": ("running", *_ENDED),
        "running": ("waiting_external", "waiting_review", *_ENDED),
        "waiting_external": ("running", *_ENDED),
        "waiting_review": _ENDED,
        **dict.fromkeys(_ENDED, ("pending",)),
    },
)

# A task is `running` from its claim until the scheduler has settled what was reported of it.
TASK = Machine[StepStatus](
    "task",
    {
        "pending": ("ready", "waiting_review", "succeeded", "skipped", "cancelled"),
        "ready": ("running", "waiting_external", "cancelled"),
        "running": ("ready", "waiting_external", *_ENDED),
        "waiting_external": ("running", "cancelled"),
        "waiting_review": ("running", "cancelled"),
        "succeeded": ("cancelled",),  # when a retry finds that its input was late or incomplete
        "failed": ("pending", "cancelled"),
        "skipped": ("pending", "cancelled"),
        "cancelled": ("pending",),
    },
)


class WindowStatus(NamedTuple):
    core_start_ms: int
    end_ms: int
    status: StepStatus
