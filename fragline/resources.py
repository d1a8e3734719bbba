"""The JSON that Fragline sends: the API's replies, and its requests to webhooks and endpoints.

The server is checked against these types, as clients can be.
"""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from fragline.errors import Issue
from fragline.outputs import Output

T = TypeVar("T")

FileStatus = Literal[
    "created", "uploading", "receiving", "processing", "ready", "failed", "deleted"
]
UploadMethod = Literal["fragments", "tus", "whole", "live", "step", "clip"]
ClockSource = Literal[
    "edited",
    "prft",
    "told",
    "satellite",
    "arrival",
    "creation_date",
    "neighbour",
    "filename",
    "local_time",
    "header",
    "modified",
]
RunStatus = Literal["pending", "running", "succeeded", "failed", "filtered", "cancelled"]
ReviewStatus = Literal["pending", "approved", "rejected", "expired", "cancelled"]
DeliveryStatus = Literal["pending", "delivered", "failed"]
TrackType = Literal["video", "audio", "caption", "data"]
ClipStatus = Literal["waiting_for_device", "processing", "ready", "failed", "cancelled"]
GapReason = Literal["not_recorded", "overwritten", "deleted", "unreadable", "not_delivered"]
WaitReason = Literal[
    "future", "not_known_yet", "fetching", "device_offline", "card_missing", "over_budget"
]
CardState = Literal["ok", "empty", "missing"]
SendPolicy = Literal["all", "events", "none"]
KeyScope = Literal["full", "ingest", "read", "review", "audit"]
# What a key may do. docs/operations/access.md says which scope has which.
Permission = Literal[
    "manage",
    "change",
    "search",
    "watch",
    "review",
    "audit",
    "get_files",
    "list_files",
    "list_reviews",
    "list_shares",
    "get_manifests",
]
ShareStatus = Literal["active", "expired", "revoked", "file_deleted"]
AuditAction = Literal[
    "key.created",
    "key.revoked",
    "session.created",
    "media_token.created",
    "upload_token.created",
    "file.edited",
    "hold.placed",
    "hold.released",
    "review.approved",
    "review.rejected",
    "review.expired",
    "file.fetched",
    "file.deleted",
    "clip.created",
    "clip.cancelled",
    "share.created",
    "share.viewed",
    "share.revoked",
]
StepStatus = Literal[
    "pending",
    "ready",
    "running",
    "waiting_external",
    "waiting_review",
    "succeeded",
    "failed",
    "skipped",
    "cancelled",
]


class Page(TypedDict, Generic[T]):
    data: list[T]
    next_cursor: str | None


class ErrorReply(TypedDict):
    error: str
    message: str
    issues: NotRequired[list[Issue]]
    file_ids: NotRequired[list[str]]


class Failure(TypedDict):
    code: str
    message: str


class RunFailure(Failure):
    step_key: str | None


class Outage(Failure):
    """Why a step or an endpoint takes no work, and since when. Its work waits."""

    since: str


# Pipelines, runs and their results


class PipelineVersion(TypedDict):
    version: int
    digest: str
    definition: dict[str, Any]
    created_at: str


class Rollout(TypedDict):
    """A version that is promoted for the streams that match a pattern."""

    stream: str
    version: int


class Pipeline(TypedDict):
    id: str
    name: str
    archived_at: str | None
    created_at: str
    latest_version: PipelineVersion
    promoted_version: PipelineVersion  # which a run uses if it names none
    rollouts: list[Rollout]  # of which the first that fits a file's stream goes before that


class RunStep(TypedDict):
    id: str
    step_key: str
    namespace: str
    type: str
    status: StepStatus
    attempt: int
    watermark_ms: int
    failed_window_count: int
    outage: Outage | None
    error: Failure | None
    ready_at: str | None
    started_at: str | None
    completed_at: str | None
    deadline_at: str | None


class PipelineRun(TypedDict):
    id: str
    status: RunStatus
    pipeline_id: str
    pipeline_version: int
    file_id: str
    file_deleted: bool
    batch_id: str | None
    external_id: str | None
    error: RunFailure | None
    cancel_requested_at: str | None
    created_at: str
    started_at: str | None
    completed_at: str | None
    steps: list[RunStep]


class Window(TypedDict):
    index: int
    start_ms: int
    end_ms: int
    overlap_ms: int


class WindowState(TypedDict):
    window: Window | None
    status: StepStatus
    attempt: int
    error: Failure | None


class WindowOutput(TypedDict):
    window: Window | None
    output: Output


class OutputPage(TypedDict):
    outputs: list[WindowOutput]
    next_cursor: str | None


class Frame(TypedDict):
    t_ms: int
    pts_ms: int
    url: str


class Finding(TypedDict):
    """An annotation, with where and when it was found. Runs that repeat it give the same `id`."""

    id: str
    at: str | None
    kind: str
    start_ms: int
    end_ms: int
    label: str | None
    text: str | None
    confidence: float | None
    track_id: str | int | None
    keyframes: list[dict[str, float]] | None
    file_id: str
    stream: str | None
    camera: str | None
    run_id: str
    step_key: str
    pipeline_id: str
    pipeline_version: int
    clip_url: str
    thumbnail_url: str | None


class _RunNews(TypedDict):
    sequence: int
    at: str
    run_id: str
    pipeline_id: str
    file_id: str
    external_id: str | None
    status: str
    error: NotRequired[Failure | RunFailure | None]
    step_run_id: NotRequired[str]
    step_key: NotRequired[str]
    namespace: NotRequired[str]
    attempt: NotRequired[int]
    watermark_ms: NotRequired[int]
    failed_window_count: NotRequired[int]
    outage: NotRequired[Outage | None]
    delay_ms: NotRequired[int]
    review_id: NotRequired[str]
    decision: NotRequired[str]
    decided_by: NotRequired[str | None]
    reason: NotRequired[str | None]
    on_expiry: NotRequired[str]


class RunEvent(_RunNews):
    topic: str
    window: NotRequired[Window | None]


# Files and their media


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


# Streams, their cards, and clips


class Card(TypedDict):
    """What a device last said of the folder that it syncs."""

    state: CardState
    online: bool
    cameras: list[str | None]
    recording_count: int
    unsent_bytes: int
    free_bytes: int | None
    total_bytes: int | None
    send: SendPolicy
    budget_bytes: int | None
    timezone: str


class Stream(TypedDict):
    """`run_id` is of an open run on its newest file. The counts of bytes are its devices'."""

    name: str
    connected: bool
    error: Failure | None
    last_file: File | None
    run_id: str | None
    last_seen_at: str | None
    backlog_bytes: int | None
    month_bytes: int | None
    card: Card | None


class Event(Period):
    """A recording that its camera marked, such as `event` or `manual`."""

    kind: str


class CameraCoverage(TypedDict):
    """`on_device` is only what is not `on_server` too."""

    camera: str | None
    on_server: list[Period]
    on_device: list[Period]
    events: list[Event]
    files: NotRequired[list[Footage]]


class Coverage(Period):
    stream: str
    cameras: list[CameraCoverage]


class Gap(Period):
    reason: GapReason


class ClipFile(TypedDict):
    """`file_id` is null until the clip is ready, and for a camera that has no footage in it."""

    camera: str | None
    file_id: str | None
    file_deleted: bool
    run_id: str | None
    sources: list[Footage]
    gaps: list[Gap]


class Waiting(TypedDict):
    code: WaitReason
    message: str


class Clip(Period):
    id: str
    status: ClipStatus
    stream: str
    files: list[ClipFile]
    waiting: Waiting | None
    error: Failure | None
    pipeline_id: str | None
    hold: str | None
    created_at: str
    completed_at: str | None


class FootageRequest(TypedDict):
    """A span of one recording on a card, in that recording's own time."""

    id: str
    recording_id: str
    start_ms: int
    end_ms: int
    received_bytes: int


class FootageRequests(TypedDict):
    version: int
    requests: list[FootageRequest]


# Access


class UrlToken(TypedDict):
    """`opens` is `everything`, `playback`, `content`, `tracks`, `frames`, or a clip's span."""

    token: str
    expires_at: str
    opens: str


class UploadToken(TypedDict):
    token: str
    expires_at: str


class ApiKey(TypedDict):
    id: str
    name: str
    scope: KeyScope
    streams: list[str]
    pipelines: list[str]
    redacted_only: bool
    created_at: str
    expires_at: str | None
    last_used_at: str | None  # to within a minute
    revoked_at: str | None
    key: NotRequired[str]  # only when it is created


class Session(TypedDict):
    key_id: str
    name: str
    organization: str
    scope: KeyScope
    permissions: list[Permission]
    expires_at: str


class Share(TypedDict):
    """A link to one file. Only a key that may make links is shown its `url`."""

    id: str
    url: str | None
    status: ShareStatus
    file_id: str
    recipient: str | None
    allow_download: bool
    view_count: int
    last_viewed_at: str | None
    created_by: str
    created_at: str
    expires_at: str
    revoked_at: str | None


class ManifestSource(TypedDict):
    """A recording, and the span of it that was used. A link's manifest has no optional field."""

    sha256: str | None  # null if it is still arriving, or was deleted before it was hashed
    start_ms: int
    end_ms: int
    received_at: str
    is_excerpt: bool  # its device cut it from a longer recording, and the hash is of that cut
    file_id: NotRequired[str]
    filename: NotRequired[str]
    device: NotRequired[str | None]
    stream: NotRequired[str | None]
    camera: NotRequired[str | None]
    recorded_at: NotRequired[str | None]


class ManifestApproval(TypedDict):
    decision: ReviewStatus
    decided_at: str | None
    decided_by: NotRequired[str | None]


class ManifestStep(TypedDict):
    """A step of a pipeline, or the cutting of a clip. `sha256` is that of the file that it made."""

    type: str
    pipeline_digest: str | None
    models: list[str]
    approval: ManifestApproval | None
    sha256: str | None
    step_key: NotRequired[str]
    run_id: NotRequired[str]


class ManifestChain(TypedDict):
    sources: list[ManifestSource]
    steps: list[ManifestStep]  # the earliest first


class ManifestKey(TypedDict):
    algorithm: Literal["Ed25519"]
    public_key: str  # base64 of DER, as between the lines of a PEM file


class Manifest(ManifestKey):
    """`signature` is over all other fields, as the canonical JSON of RFC 8785."""

    format: Literal["fragline-manifest-1"]
    sha256: str
    byte_size: int
    duration_ms: int | None
    is_redacted: bool
    chain: ManifestChain
    signed_at: str
    signature: str
    file_id: NotRequired[str]
    filename: NotRequired[str]


class AuditEntry(TypedDict):
    """`actor` is a key's name. With no `key_id`, it is the part of Fragline that acted."""

    id: str
    at: str
    action: AuditAction
    actor: str
    key_id: str | None
    address: str | None
    file_id: str | None
    filename: str | None
    source_file_id: str | None  # of the file that this one was made from
    details: dict[str, Any]


class Allowance(TypedDict):
    open_uploads: int
    max_open_uploads: int
    stored_bytes: int
    max_stored_bytes: int
    max_requests_per_s: float


class Usage(TypedDict):
    organization: Allowance
    key: Allowance
    key_name: str


# Endpoints, reviews, batches and webhooks


class PipelineEndpoint(TypedDict):
    id: str
    name: str | None
    url: str
    header_names: list[str]
    timeout_ms: int
    callback_timeout_ms: int
    max_concurrency: int
    outage: Outage | None
    archived_at: str | None
    created_at: str
    signing_secret: NotRequired[str]  # only when it is created


class PipelineReview(TypedDict):
    id: str
    run_id: str
    file_id: str
    step_key: str
    status: ReviewStatus
    instructions: str | None
    input_namespaces: list[str]
    decision: str | None
    decided_by: str | None
    decided_at: str | None
    reason: str | None
    reviewed_kinds: list[str]
    expires_at: str
    created_at: str


class TimeSpan(TypedDict):
    start_ms: int
    end_ms: int


class Zone(TypedDict):
    """A rectangle in shares of the picture as displayed."""

    x: float
    y: float
    w: float
    h: float


class UncheckedSpans(TypedDict):
    """Where no detector looked at the picture, and where none listened to the sound."""

    video: list[TimeSpan]
    audio: list[TimeSpan]


class ReviewRender(TypedDict):
    """A `redact_render` that waits for a review."""

    step_key: str
    kinds: list[str]
    box_pad: float
    mute_pad_ms: int
    zones: list[Zone]
    hides_unchecked: bool
    unchecked: UncheckedSpans


class ReviewRenders(TypedDict):
    renders: list[ReviewRender]


class PipelineBatch(TypedDict):
    id: str
    status: Literal["running", "completed"]
    pipeline_id: str
    pipeline_version: int
    max_in_flight: int
    alerts: bool
    listing: bool  # it is still finding its files, so `run_count` may grow
    run_count: int
    pending_count: int
    running_count: int
    succeeded_count: int
    failed_count: int
    filtered_count: int
    cancelled_count: int
    created_at: str
    cancel_requested_at: str | None
    completed_at: str | None


class Webhook(TypedDict):
    id: str
    url: str
    topics: list[str]
    kinds: list[str]
    min_confidence: float | None
    streams: list[str]
    cooldown_ms: int
    error: str | None  # why its deliveries are failing, if they are
    created_at: str
    signing_secret: NotRequired[str]  # only when it is created


class WebhookDelivery(TypedDict):
    id: str
    topic: str
    file_id: str | None
    status: DeliveryStatus
    attempt: int
    response_status: int | None
    error: str | None
    created_at: str
    attempted_at: str | None
    next_attempt_at: str | None


# What a webhook is sent


class WebhookEvent(TypedDict):
    topic: str
    data: dict[str, Any]


class DatedWindow(Window):
    started_at: str | None


class _WhereAndWhen(TypedDict):
    stream: str | None
    camera: str | None
    labels: dict[str, str]
    recorded_at: str | None


class RunWebhookData(_RunNews, _WhereAndWhen):
    pipeline_version: int
    batch_id: str | None
    window: NotRequired[DatedWindow | Window | None]
    output: NotRequired[Output | None]


class RunWebhook(TypedDict):
    topic: str
    data: RunWebhookData


class BatchWebhookData(PipelineBatch):
    batch_id: str
    at: str


class BatchWebhook(TypedDict):
    topic: str
    data: BatchWebhookData


class FileWebhookData(_WhereAndWhen):
    at: str
    file_id: str
    status: FileStatus
    filename: str
    previous_file_id: str | None
    duration_ms: int | None
    warnings: list[FileWarning]
    error: Failure | None


class FileWebhook(TypedDict):
    topic: str
    data: FileWebhookData


class ClipWebhookData(Clip):
    clip_id: str
    at: str


class ClipWebhook(TypedDict):
    topic: str
    data: ClipWebhookData


class StreamWebhookData(TypedDict):
    at: str
    stream: str
    last_seen_at: str


class StreamWebhook(TypedDict):
    topic: str
    data: StreamWebhookData


class FindingWebhookData(Finding):
    """Its URLs open with no key, until `urls_expire_at`."""

    batch_id: str | None
    urls_expire_at: str


class FindingWebhook(TypedDict):
    topic: str
    data: FindingWebhookData


# What an endpoint is sent


class CallbackReceipt(TypedDict):
    status: Literal["recorded"]
    deadline_at: str | None


class RequestFile(TypedDict):
    id: str
    filename: str
    status: Literal["receiving", "ready"]
    duration_ms: int | None
    tracks: list[FileTrack]
    stream: str | None
    camera: str | None
    labels: dict[str, str]
    recorded_at: str | None


class RequestFrame(TypedDict):
    t_ms: int
    url: str


class RequestMedia(TypedDict):
    expires_at: str
    source_url: str
    index_url: str
    audio_url: str | None
    clip_url: str
    frames: list[RequestFrame]
    frames_truncated: bool


class RequestTelemetry(TypedDict):
    fixes: list[Fix]
    fixes_truncated: bool
    accelerations: list[Acceleration]
    accelerations_truncated: bool


class RequestCallback(TypedDict):
    url: str
    expires_at: str
    timeout_ms: int


class EndpointRequest(TypedDict):
    pipeline_id: str
    pipeline_version: int
    pipeline_run_id: str
    step_run_id: str
    step_key: str
    namespace: str
    attempt: int
    idempotency_key: str
    external_id: str | None
    deadline_at: str
    timeout_ms: int
    file: RequestFile
    window: DatedWindow | None
    media: RequestMedia
    telemetry: RequestTelemetry
    metadata: dict[str, Output]
    params: dict[str, Any]
    state: Any
    callback: RequestCallback


def is_pipeline_run_terminal(run: PipelineRun) -> bool:
    return run["status"] not in ("pending", "running")
