"""What a worker and its decoder process say to each other, over the child's standard streams.

The worker sends a job. The child then asks and the worker answers, until the child says `Done`.
Both ends are this installation's own code, so messages are pickles.
"""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

from fragline.mp4.movie import Movie, Track
from fragline.outputs import Span
from fragline.timeline import TrackClock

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


class ConversionJob(NamedTuple):
    """A complete upload that is no fragmented MP4."""

    byte_size: int
    scratch_folder: Path


class WantPart(NamedTuple):
    """Answered with the span and the path of the part that holds this byte."""

    offset: int


class KeepBody(NamedTuple):
    """The init, and then each fragment."""

    data: bytes


class Converted(NamedTuple):
    warnings: list[tuple[str, str, int]]


class StillWorking(NamedTuple):
    pass


class Done(NamedTuple):
    results: list[Any]  # for each step an output, or for a file `Converted`; or a `StepError`


def encode(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(LENGTH_BYTES) + body
