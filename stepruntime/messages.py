"""What a worker and its decoder process say to each other, over the child's standard streams.

The worker sends a job. The child then asks and the worker answers, until the child says `Done`.
Both ends are this installation's own code, so messages are pickles.
"""

import pickle
from typing import Any, NamedTuple

from fragline.mp4.movie import Movie, Track
from fragline.outputs import Output, Span
from fragline.timeline import TrackClock
from stepruntime.errors import StepError

LENGTH_BYTES = 8


class VideoJob(NamedTuple):
    """Steps that look at the same span of one video track."""

    movie: Movie
    track: Track
    clock: TrackClock
    least_composition_offset: int
    core: Span
    first_segment: int
    steps: list[tuple[str, dict[str, Any]]]  # type and options


class WantSegments(NamedTuple):
    """Answered with the next few, or none at the end of what has arrived."""

    first: int


class WantBlob(NamedTuple):
    """Answered with a path, which is good until the next question."""

    key: str


class Jpeg(NamedTuple):
    times_ms: list[int]  # each `t_ms` that it stands for
    pts_ms: int
    data: bytes


class KeepFrames(NamedTuple):
    step_number: int
    jpegs: list[Jpeg]


class StillWorking(NamedTuple):
    pass


class Done(NamedTuple):
    results: list[Output | StepError]  # one for each step


def encode(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(LENGTH_BYTES) + body
