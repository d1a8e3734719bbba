"""What a worker and its decoder process say to each other, over the child's standard streams.

The worker sends a job. The child then asks and the worker answers, until the child says `Done`.
Both ends are this installation's own code, so messages are pickles.
"""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fragline.mp4.movie import Movie, Track
from fragline.spans import Span
from fragline.timeline import TrackClock
from stepruntime.process.render_plan import RenderPlan
from store.blobs import Item

DEFAULT_FACE_MODEL = "opencv/face_detection_yunet"
DEFAULT_TEXT_MODEL = "PP-OCRv6_det_small"  # which the rapidocr package holds
LENGTH_BYTES = 8
SIGN_OF_LIFE_S = 2.0
AUDIO_LEAD_MS = 200  # audio codecs need a little of what came before a span


class Models(NamedTuple):
    """Hub names or paths."""

    whisper: str
    face: str
    text: str
    thread_count: int


class TrackJob(NamedTuple):
    """The part of one track that a job may read."""

    movie: Movie
    track: Track
    clock: TrackClock
    least_composition_offset: int
    segments: range
    file_id: str = ""  # unless its samples are in no store


class CodeSource(NamedTuple):
    """Where an operator's functions are: a file, or the name and the value of an entry point."""

    location: str
    entry_name: str | None = None


class SurveyJob(NamedTuple):
    """Answered with the names of the functions there."""

    source: CodeSource


class FunctionJob(NamedTuple):
    """One call of a python step's function. On its own it is for a file with no pictures."""

    source: CodeSource
    step_number: int
    options: dict[str, Any]
    request_json: bytes
    span: Span
    audio: TrackJob | None


class Calling(NamedTuple):
    """A function has the process from now on, or with no number, has given it back."""

    step_number: int | None
    patience_s: float | None = None


class Returned(NamedTuple):
    result_json: bytes
    damaged_count: int = 0


class ThumbnailJob(NamedTuple):
    video: TrackJob
    t_ms: int
    max_width: int


class VideoJob(NamedTuple):
    """Steps that look at the same span of one video track."""

    video: TrackJob
    core: Span
    steps: list[tuple[str, dict[str, Any]]]  # type and options
    models: Models
    is_window: bool
    calls: Mapping[int, FunctionJob] = {}  # by step number


class SpeechJob(NamedTuple):
    audio: TrackJob
    heard: Span
    owned: Span  # words whose middle is here are reported
    language: str | None
    models: Models


class Spoken(NamedTuple):
    """One step's transcript."""

    words: list[tuple[str, int, int]]  # text, start_ms, end_ms
    seams_ms: set[int]  # where windows meet, and words may have been clipped
    language: str | None


class PiiJob(NamedTuple):
    transcripts: list[Spoken]
    categories: list[str]
    terms: list[str]
    end_ms: int  # of the file


class RenderJob(NamedTuple):
    video: TrackJob | None
    audio: TrackJob | None
    plan: RenderPlan


class Cut(NamedTuple):
    """A span of a stored track, and where a clip shows it."""

    track: TrackJob
    span: Span
    at_ms: int


class ClipJob(NamedTuple):
    """One camera's part of a clip. Its cuts are in order, and do not overlap."""

    video: list[Cut]
    audio: list[Cut]
    length_ms: int


class ProxyJob(NamedTuple):
    """A span of a file, to be encoded as an MP4 that every browser plays."""

    video: TrackJob | None
    audio: TrackJob | None
    span: Span


class AacJob(NamedTuple):
    """A stretch of a sound track, to be encoded for a player that streams the file."""

    audio: TrackJob
    sample_rate: int
    channels: int
    start: int  # in samples since the file's zero
    frame_count: int


class WantSegments(NamedTuple):
    """Answered with the first few of them."""

    file_id: str
    track_id: int
    first: int
    end: int


class WantBlob(NamedTuple):
    """Answered with a path, which is good until the next question."""

    item: Item


class WantCores(NamedTuple):
    """Answered with how many the job may keep busy for now."""


class Jpeg(NamedTuple):
    times_ms: list[int]  # each `t_ms` that it stands for
    pts_ms: int
    data: bytes


class KeepFrames(NamedTuple):
    step_number: int
    jpegs: list[Jpeg]


class ConversionJob(NamedTuple):
    """A complete upload whose samples cannot be used as they lie."""

    byte_size: int
    scratch_folder: Path
    was_begun_as_copy: bool  # by the release that stored an ordinary MP4 twice


class Lender(NamedTuple):
    """Another recording of a stream, from which an unfinished one takes its codec settings."""

    file_id: str
    movies: list[Movie]  # by camera
    frame_ticks: list[int]  # of each one's video


class RebuildJob(NamedTuple):
    """A complete upload of an MP4 that has no index."""

    byte_size: int
    lenders: list[Lender]  # the likeliest first


class Rebuilt(NamedTuple):
    moov: bytes
    warnings: list[tuple[str, str, int]]


class WantPart(NamedTuple):
    """Answered with the span of the part that holds this byte, a path, and its offset there."""

    offset: int


class KeepBody(NamedTuple):
    """The init, and then each fragment."""

    data: bytes


class NextCamera(NamedTuple):
    """The bodies that follow are those of this one of a recording's cameras."""

    number: int  # from 0
    camera_count: int


class Converted(NamedTuple):
    warnings: list[tuple[str, str, int]]


class StillWorking(NamedTuple):
    notice: str = ""  # for the log


class Crashed(NamedTuple):
    """An exception that nothing expected, for the log."""

    traceback: str


class Done(NamedTuple):
    results: list[Any]  # for each step an output, or what became of a file; or a `StepError`


Job = (
    VideoJob
    | SurveyJob
    | FunctionJob
    | ThumbnailJob
    | SpeechJob
    | PiiJob
    | RenderJob
    | ClipJob
    | ProxyJob
    | AacJob
    | ConversionJob
    | RebuildJob
)


def encode(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(LENGTH_BYTES) + body
