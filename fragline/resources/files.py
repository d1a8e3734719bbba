"""Files and their media."""

from typing import NotRequired, TypedDict

from fragline.resources.common import (
    ClockSource,
    Failure,
    FileStatus,
    StepStatus,
    TrackType,
    UploadMethod,
)
from fragline.resources.runs import OutputPage


class FileTrack(TypedDict):
    track_id: int
    type: TrackType
    codec: str
    duration_ms: int | None
    width: NotRequired[int]
    height: NotRequired[int]
    rotation: NotRequired[int]
    sample_rate: NotRequired[int]
    channels: NotRequired[int]


class FileWarning(TypedDict):
    code: str
    message: str
    count: int


class LeftOut(TypedDict):
    """What an uploader did not send."""

    code: str
    message: str


class ClockAnchor(TypedDict):
    media_ms: int
    at: str


class FileSource(TypedDict):
    """The step that made a file, and the file that it made it from."""

    file_id: str
    run_id: str
    step_key: str


class FileHold(TypedDict):
    """Why a file may not be deleted. `file_id` is its own, or that of one it was made from."""

    file_id: str
    reason: str
    placed_by: str
    placed_at: str


class Fix(TypedDict):
    t_ms: int
    at: str | None
    lat: float
    lon: float
    speed_kph: float | None
    course_deg: float | None


class Acceleration(TypedDict):
    """In g, along the camera's own axes."""

    t_ms: int
    x: float
    y: float
    z: float


class Telemetry(TypedDict):
    fixes: list[Fix]
    accelerations: list[Acceleration]
    next_cursor: str | None


class Nearest(TypedDict):
    """When a file was nearest to the place that was searched for."""

    t_ms: int
    at: str | None
    distance_m: float


class Attachment(TypedDict):
    id: str
    name: str
    byte_size: int
    sha256: str
    created_at: str


Period = TypedDict("Period", {"from": str, "to": str})


class Footage(Period):
    """A span of a file, from `start_ms` to `end_ms`, and when it was recorded."""

    file_id: str
    start_ms: int
    end_ms: int


class FileClip(TypedDict):
    """The clip of which a file is one camera's part."""

    id: str
    sources: list[Footage]


class FileExcerpt(TypedDict):
    """The span of a recording on a card that a file is, as its device cut it for a clip."""

    start_ms: int
    end_ms: int


class File(TypedDict):
    id: str
    filename: str
    type: str
    status: FileStatus
    byte_size: int
    fragment_count: int
    watermark_ms: int
    duration_ms: int | None
    tracks: list[FileTrack]
    warnings: list[FileWarning]
    error: Failure | None
    created_at: str
    upload_method: UploadMethod
    stream: str | None
    camera: str | None
    sibling_file_ids: list[str]
    labels: dict[str, str]
    recorded_at: str | None
    previous_file_id: str | None
    clock: list[ClockAnchor]
    clock_source: ClockSource | None
    timezone: str | None
    path: str | None
    source: FileSource | None
    clip: FileClip | None
    excerpt: FileExcerpt | None
    hold: FileHold | None
    next_byte: NotRequired[int]
    md5: NotRequired[str | None]
    nearest: NotRequired[Nearest]


class FileVerification(TypedDict):
    """The hash of a file's content, as it was read from the store at `verified_at`."""

    file_id: str
    sha256: str
    byte_size: int
    verified_at: str


class StreamStatus(TypedDict):
    file_id: str | None
    run_id: str | None
    connected: bool
    watermark_ms: int
    error: Failure | None


class ContentPiece(TypedDict):
    offset: int
    byte_size: int
    sha256: str


class FileNamespace(TypedDict):
    namespace: str
    run_id: str
    step_run_id: str
    step_key: str
    type: str
    status: StepStatus


class NamespaceOutputs(FileNamespace, OutputPage):
    """A page of outputs, and the step that wrote them."""


class ByteRange(TypedDict):
    offset: int
    size: int


class IndexSegment(ByteRange):
    cts: int
    dts: int
    duration: int


class TrackIndex(TypedDict):
    """Times are in ticks of `timescale`, and offsets are into the track's own MP4."""

    track: int
    type: TrackType
    codec: str
    timescale: int
    duration: int
    sample_count: int
    media_time: int
    initSegment: ByteRange
    segments: list[IndexSegment]


class StoredFragment(TypedDict):
    index: int
    byte_size: int
    sha256: str


class FragmentPage(TypedDict):
    data: list[StoredFragment]
    next_cursor: str | None
    init_sha256: str | None
    next_fragment: int


class FragmentReceipt(TypedDict):
    next_fragment: int
    watermark_ms: int
