"""Each table, and the class of its rows. A change here needs a migration, as a test checks."""

from typing import Annotated, Literal, NotRequired

from sqlalchemy import Column, Index, Text, event

from fragline import resources as r
from store.database import text_index
from store.database.rows import (
    SERIAL,
    Count,
    Flag,
    Json,
    JsonObject,
    Key,
    References,
    Row,
    Word,
    partial_index,
    status_check,
    table,
)
from store.states import CLIP, FILE, RUN, STEP, TASK, FileStage, FileState

INIT_INDEX = -1  # the init is stored as the fragment before the first
MOOV_INDEX = -2  # and before that, an ordinary MP4's index if it is kept apart from the content
# A query must have these very words for SQLite to use the index that has them.
IS_OPEN_UPLOAD = "status = 'receiving' AND (stage IS NULL OR stage <> 'processing')"
AWAITS_SETTINGS = "awaits_settings IS true"
IS_UNTALLIED = "tallied_status <> status"
IS_KEPT = "status <> 'deleted'"
IS_HELD = "hold IS NOT NULL OR inherited_hold IS NOT NULL"

OrgId = Annotated[str, References("orgs.id")]
FileId = Annotated[str, References("files.id")]
PipelineId = Annotated[str, References("pipelines.id")]
RunId = Annotated[str, References("runs.id")]
StepId = Annotated[str, References("steps.id")]


class TaskError(r.Failure):
    retry_after_ms: NotRequired[int]  # until the scheduler has settled the attempt


# Organizations and their keys


class OrgRow(Row):
    id: Key[str]
    name: str


orgs = table("orgs", OrgRow, Index("orgs_by_name", "name", unique=True))


class KeyRow(Row):
    id: Key[str]
    org_id: OrgId
    name: str
    scope: r.KeyScope
    secret_sha256: str
    created_at_ms: int
    revoked_at_ms: int | None
    stream_globs: list[str] | None
    pipelines: list[str] | None  # ids or names
    expires_at_ms: int | None  # a time of day, as a person chose it
    is_redacted_only: Flag
    used_at_ms: int | None


keys = table("keys", KeyRow)


class IdempotencyKeyRow(Row):
    org_id: Key[OrgId]
    scope: Key[str]
    key_sha256: Key[str]
    request_sha256: str
    resource_id: str
    created_at_ms: int | None


idempotency_keys = table(
    "idempotency_keys", IdempotencyKeyRow, Index("idempotency_keys_by_age", "created_at_ms")
)

# Files, their stored bytes, and their windows


class FileRow(Row):
    id: Key[str]
    org_id: OrgId
    filename: str
    status: FileState
    byte_size: int
    fragment_count: int  # acknowledged, so also the index of the next
    held_count: int
    late_count: int
    watermark_ms: int
    duration_ms: int | None
    tracks: list[r.FileTrack]
    warnings: list[r.FileWarning]
    error: r.Failure | None
    timeline: str | None
    init_key: str | None
    init_sha256: str | None
    moov_offset: int | None
    moov_size: int | None
    created_at_ms: int
    updated_at_ms: int
    advanced_at_ms: int | None  # when its watermark last rose
    # Where and when it was recorded.
    device: str | None  # the name of the `ingest` key that made it
    stream: str | None
    labels: dict[str, str] | None
    sent_stream: str | None  # if it was moved to another, so that its device still finds it
    path: str | None
    clock: JsonObject | None
    recorded_at_ms: int | None
    recorded_until_ms: int | None
    filed_at_ms: Count  # when it was recorded, or else made
    camera_ms: int | None  # its start on the camera's own clock
    has_local_time: Flag  # that clock is known to show local time
    shown_at_ms: int | None  # the true time at which it did, by a satellite
    telemetry: JsonObject | None  # its sources
    has_route: Flag
    attached_bytes: Count
    # Of a file that arrives as plain bytes.
    upload_method: r.UploadMethod | None  # null for fragments
    stage: FileStage | None  # what users see in place of `receiving`
    total_bytes: int | None
    received_bytes: Count
    part_bytes: Count
    splitter: JsonObject | None
    parse_error: str | None  # why no more fragments are looked for
    # It is no fragmented MP4: its parts are the original, and its samples are found in them.
    is_kept_whole: Flag
    indexing: JsonObject | None  # how far that has come
    index_offset: int | None  # where a `moov` that was sent ahead belongs in the content
    index_bytes: Count  # of a `moov` that is kept apart
    awaits_settings: Flag  # it has no index, and no other recording has had its codec settings
    md5: str | None
    tus_metadata: str | None
    conversion_due_ms: int | None  # when a worker may take it, or its lease ends
    conversion_attempt: Count
    converted_bytes: Count
    # Of a recording with several cameras. The first camera's file holds the parts.
    camera: str | None
    first_camera_id: str | None  # null in that file itself
    sibling_ids: list[str] | None
    # Of a file that a step made.
    source_file_id: str | None
    source_run_id: str | None
    source_step_key: str | None
    origin_id: str | None  # the first in its line of sources, whose stream it counts as being of
    models: dict[str, list[str]] | None  # by step key, as its source's results may go before it
    # Of one camera's part of a clip.
    clip_id: str | None
    clip_sources: list[r.Footage] | None
    request_id: str | None  # of an excerpt, which a device cut from a recording on request
    # Of its custody.
    content_sha256: str | None  # once it is ready, and a manifest or a clip has needed it
    kept_until_ms: Count  # retention need not look at it before
    hold: JsonObject | None  # its reason, who placed it, and when
    inherited_hold: JsonObject | None  # the nearest on a file that it was made from, with its id
    purge_due_ms: int | None  # it is deleted, and some of its bytes may still be stored
    # Whose limits it counts toward, and what `tallies` holds of it.
    uploader: Word  # a key's name, if one is known
    tallied_bytes: Count
    tallied_status: Word


files = table(
    "files",
    FileRow,
    partial_index("open_uploads", "org_id", "uploader", where=IS_OPEN_UPLOAD),
    partial_index("untallied_files", "org_id", "uploader", where=IS_UNTALLIED),
    partial_index("files_by_purge", "purge_due_ms", where="purge_due_ms IS NOT NULL"),
    partial_index("kept_files", "id", where=IS_KEPT),
    partial_index("files_by_expiry", "kept_until_ms", "id", where=IS_KEPT),
    partial_index("held_files", "org_id", "id", where=IS_HELD),
    partial_index("files_by_clip", "clip_id", "id", where="clip_id IS NOT NULL"),
    partial_index("files_by_source", "source_file_id", "id", where="source_file_id IS NOT NULL"),
    Index("files_by_org", "org_id", "id"),
    Index("files_by_filing", "org_id", "stream", "filed_at_ms", "id"),
    Index("files_by_status", "status", "org_id", "id"),
    partial_index("files_by_stream", "org_id", "stream", "id", where="stream IS NOT NULL"),
    partial_index("files_by_md5", "org_id", "md5", "id", where="md5 IS NOT NULL"),
    partial_index(
        "files_by_recorded_at", "org_id", "recorded_at_ms", where="recorded_at_ms IS NOT NULL"
    ),
    partial_index(
        "files_by_conversion", "conversion_due_ms", where="conversion_due_ms IS NOT NULL"
    ),
    *(
        partial_index(name, "org_id", "stream", *columns, where=where)
        for name, columns, where in (
            ("files_by_camera", ("camera", "filed_at_ms", "id"), "stream IS NOT NULL"),
            ("files_by_stream_and_time", ("recorded_at_ms",), "stream IS NOT NULL"),
            ("files_by_camera_time", ("camera_ms",), "camera_ms IS NOT NULL"),
            ("files_with_true_time", ("camera_ms",), "shown_at_ms IS NOT NULL"),
        )
    ),
    partial_index("files_awaiting_settings", "org_id", "stream", where=AWAITS_SETTINGS),
    status_check("files", FILE.transitions),
)


class TallyRow(Row):
    org_id: Key[OrgId]
    uploader: Key[str]
    stored_bytes: int


tallies = table("tallies", TallyRow)


class FileLabelRow(Row):
    org_id: Key[str]
    name: Key[str]
    value: Key[str]
    file_id: Key[FileId]


file_labels = table("file_labels", FileLabelRow)


class PartRow(Row):
    file_id: Key[FileId]
    start: Key[int]  # among the sender's bytes
    blob_key: str
    blob_offset: Count
    byte_size: int
    sha256: str


parts = table("parts", PartRow)


class AttachmentRow(Row):
    file_id: Key[FileId]
    id: Key[str]
    name: str
    blob_key: str
    blob_offset: Count
    byte_size: int
    sha256: str
    created_at_ms: int


attachments = table("attachments", AttachmentRow)


class TelemetryRow(Row):
    """Some of one source's readings, from the half minute that begins at `start_ms`."""

    file_id: Key[FileId]
    source: Key[str]
    start_ms: Key[int]
    number: Key[int]
    # Around its fixes, in millionths of a degree.
    south: int | None
    north: int | None
    west: int | None
    east: int | None
    fixes: list[list[float | None]]
    accelerations: list[list[float]]


telemetry = table("telemetry", TelemetryRow)


class PlaceRow(Row):
    """A cell of the grid in which a file has a fix."""

    file_id: Key[FileId]
    cell: Key[int]
    org_id: str


places = table("places", PlaceRow, Index("places_by_cell", "org_id", "cell", "file_id"))


class StreamRow(Row):
    org_id: Key[OrgId]
    name: Key[str]
    last_file_id: str | None  # by any way in
    reported_id: str | None  # made when a device first reported, to list it by until it has a file
    silence_told_ms: Count  # its last sign of life before the silence that was last told of
    # The rest is of live pushes.
    first_file_id: str | None  # of the files that have rolled on from one init
    file_id: str | None
    run_id: str | None
    pipeline: str | None
    init_sha256: str | None  # as the camera sends it
    connection: str | None
    cut: JsonObject | None  # the fragment that the last connection left unfinished
    error: r.Failure | None
    seen_at_ms: int | None
    commit_count: int
    is_wanted: bool  # by a newer connection
    is_continuing: bool  # the last request said that more would come
    is_replaying: bool  # no new fragment has come since a reconnect


streams = table("streams", StreamRow)


class PushedHashRow(Row):
    """Each fragment of a live push as it was sent, before any was joined to others or rewritten."""

    file_id: Key[FileId]
    sha256: Key[str]


pushed_hashes = table("pushed_hashes", PushedHashRow)


class FragmentRow(Row):
    file_id: Key[FileId]
    number: Key[int]
    blob_key: str
    blob_offset: Count
    byte_size: int
    sha256: str
    file_offset: int | None  # null while it is only held
    declared_offset: int | None  # where its sender says that it belongs


fragments = table("fragments", FragmentRow)


class SegmentRow(Row):
    """One row for each run of one track's samples. Times are in the track's ticks."""

    file_id: Key[FileId]
    track_id: Key[int]
    number: Key[int]
    fragment_number: int
    box_offset: int
    box_size: int
    run_number: int
    decode_time: int
    duration: int
    presentation_start: int
    seek_time: int | None  # from when its first keyframe gives the picture on screen
    shown_from: int | None
    gap_from: int | None
    sample_count: int
    byte_count: int
    samples_before: int
    bytes_before: int
    # Of an ordinary MP4, which has no `moof`. The box is then their span among the parts.
    packed_run: bytes | None


segments = table(
    "segments",
    SegmentRow,
    Index("segments_by_seek_time", "file_id", "track_id", "seek_time", "number"),
)


class BoundaryRow(Row):
    file_id: Key[FileId]
    time_ms: Key[int]


boundaries = table("boundaries", BoundaryRow)


class LateSpanRow(Row):
    file_id: Key[FileId]
    number: Key[int]
    track_id: int
    start_ms: int
    end_ms: int


late_spans = table("late_spans", LateSpanRow)


class WindowShapeRow(Row):
    file_id: Key[FileId]
    window_ms: Key[int]
    overlap_ms: Key[int]
    window_count: int
    cut_ms: int  # where the last window ends
    is_complete: bool


window_shapes = table(
    "window_shapes",
    WindowShapeRow,
    partial_index("open_window_shapes", "file_id", where="is_complete IS false"),
)


class WindowRow(Row):
    file_id: Key[FileId]
    window_ms: Key[int]
    overlap_ms: Key[int]
    number: Key[int]
    start_ms: int
    core_start_ms: int
    end_ms: int


windows = table("windows", WindowRow)


class ShareRow(Row):
    id: Key[str]
    org_id: OrgId
    file_id: FileId
    key_id: str
    created_by: str
    recipient: str | None
    allows_download: bool
    view_count: int
    viewed_at_ms: int | None
    created_at_ms: int
    expires_at_ms: int  # a time of day
    revoked_at_ms: int | None


shares = table(
    "shares",
    ShareRow,
    Index("shares_by_org", "org_id", "id"),
    Index("shares_by_file", "file_id", "id"),
    Index("shares_by_key", "key_id"),
)

# Cards, what is asked of them, and clips


class CardRow(Row):
    """A folder that a device syncs, as it last reported it."""

    id: Key[str]
    org_id: OrgId
    stream: str
    device: str | None
    listing: str | None  # the device's name for the list of recordings that is stored
    generation: int  # counts how often that list was begun anew
    state: r.CardState
    send: r.SendPolicy
    timezone: str
    labels: dict[str, str]
    cameras: list[str | None]
    recording_count: int
    unsent_bytes: int
    backlog_bytes: int
    free_bytes: int | None
    total_bytes: int | None
    budget_bytes: int | None
    month: str  # as 2026-03
    month_bytes: int
    seen_at_ms: int
    listed_at_ms: int | None  # when the list was last known to be whole; null while it is not
    request_version: Count  # rises with each change to its requests
    requested_at_ms: Count  # when it last did


cards = table(
    "cards",
    CardRow,
    Index("cards_by_stream", "org_id", "stream"),
    Index("cards_by_request_time", "requested_at_ms"),
)


class CardRecordingRow(Row):
    card_id: Key[Annotated[str, References("cards.id")]]
    id: Key[str]
    generation: int
    path: str
    camera: str | None
    camera_count: int
    kind: str | None
    is_open: bool  # it is still being written
    is_gone: bool  # and then it stands for all that followed it without a break, too
    file_id: str | None  # which has all of it
    clock: JsonObject  # by its own clues alone
    camera_ms: int | None
    has_local_time: bool
    own_start_ms: int  # by that clock
    start_ms: int  # as a neighbour's satellite time corrects it
    end_ms: int


card_recordings = table(
    "card_recordings",
    CardRecordingRow,
    Index("card_recordings_by_time", "card_id", "end_ms"),
    Index("card_recordings_by_camera_time", "card_id", "camera_ms"),
)

RequestStatus = Literal["pending", "delivered", "overwritten", "unreadable", "withdrawn"]


class RequestRow(Row):
    """A span of one recording on a card that a clip needs, in that recording's own time."""

    id: Key[str]
    clip_id: str
    card_id: str
    recording_id: str
    start_ms: int
    end_ms: int
    status: RequestStatus
    is_over_budget: bool
    file_id: str | None  # its excerpt


footage_requests = table(
    "footage_requests",
    RequestRow,
    Index("requests_by_clip", "clip_id"),
    Index("requests_by_card", "card_id", "status", "id"),
)


class ClipRow(Row):
    id: Key[str]
    org_id: OrgId
    stream: str
    from_ms: int
    to_ms: int
    cameras: list[str] | None
    pipeline_id: str | None
    hold: JsonObject | None  # its reason, and who asked for it
    status: r.ClipStatus
    waiting: r.Waiting | None
    error: r.Failure | None
    parts: list[JsonObject]  # by camera
    attempt: int  # counts claims, as a conversion's does
    due_ms: int | None  # when it is planned again, a worker may take it, or its lease ends
    wait_until_ms: int
    created_at_ms: int
    completed_at_ms: int | None


clips = table(
    "clips",
    ClipRow,
    Index("clips_by_org", "org_id", "id"),
    Index("clips_by_stream", "org_id", "stream", "id"),
    partial_index("open_clips", "org_id", "stream", where="due_ms IS NOT NULL"),
    partial_index("clips_by_due", "status", "due_ms", where="due_ms IS NOT NULL"),
    status_check("clips", CLIP.transitions),
)


class ClipLinkRow(Row):
    """A file of which a clip has footage or telemetry."""

    source_id: Key[FileId]
    clip_id: Key[str]


clip_links = table("clip_links", ClipLinkRow, Index("clip_links_by_clip", "clip_id"))

# Pipelines, runs and their work


class PipelineRow(Row):
    id: Key[str]
    org_id: OrgId
    name: str
    latest_version: int
    created_at_ms: int
    archived_at_ms: int | None
    promoted_version: Count  # which a run uses if it names none
    rollouts: list[r.Rollout] | None  # the newest first


pipelines = table(
    "pipelines",
    PipelineRow,
    Index("pipelines_by_org", "org_id", "id"),
    partial_index(
        "pipelines_by_name", "org_id", "name", where="archived_at_ms IS NULL", unique=True
    ),
)


class VersionRow(Row):
    pipeline_id: Key[PipelineId]
    version: Key[int]
    digest: str
    definition: JsonObject
    created_at_ms: int


versions = table(
    "versions", VersionRow, Index("versions_by_digest", "pipeline_id", "digest", unique=True)
)


class RunRow(Row):
    id: Key[str]
    org_id: OrgId
    pipeline_id: PipelineId
    pipeline_version: int
    file_id: FileId
    external_id: str | None
    status: r.RunStatus
    error: r.RunFailure | None
    late_count: int  # how many of the file's late spans it has been checked against
    event_count: int
    created_at_ms: int
    started_at_ms: int | None
    cancel_requested_at_ms: int | None
    completed_at_ms: int | None
    batch_id: str | None
    awaits_admission: Flag  # until its batch has room


runs = table(
    "runs",
    RunRow,
    partial_index("runs_by_batch", "batch_id", "id", where="batch_id IS NOT NULL"),
    partial_index(
        "open_runs_by_batch",
        *("batch_id", "awaits_admission", "id"),
        where="batch_id IS NOT NULL AND completed_at_ms IS NULL",
    ),
    Index("runs_by_org", "org_id", "id"),
    Index("runs_by_status", "org_id", "status", "id"),
    Index("runs_by_pipeline", "pipeline_id", "id"),
    Index("runs_by_file", "file_id", "id"),
    Index("runs_by_external_id", "org_id", "external_id", "id"),
    partial_index("open_runs", "file_id", where="completed_at_ms IS NULL"),
    status_check("runs", RUN.transitions),
)


class StepRow(Row):
    id: Key[str]
    run_id: RunId
    position: int
    key: str
    namespace: str
    type: str
    status: r.StepStatus
    attempt: int
    watermark_ms: int
    opened_count: int  # windows below this have a task that the scheduler has judged
    opened_ms: int  # where the last of them ends
    error: r.Failure | None
    ready_at_ms: int | None
    started_at_ms: int | None
    progress_at_ms: int | None
    completed_at_ms: int | None
    deadline_at_ms: int | None
    failed_window_count: Count
    outage: r.Outage | None  # while it waits for its endpoint, say, as the API gives it
    has_first_state: Flag  # an ordered step has learnt what the file before left it


steps = table(
    "steps",
    StepRow,
    Index("steps_by_run", "run_id", "position", unique=True),
    status_check("steps", STEP.transitions),
)


class FirstStateRow(Row):
    """What an ordered step was left by the file before."""

    step_id: Key[StepId]
    state: str  # JSON


first_states = table("first_states", FirstStateRow)


class TaskRow(Row):
    """One window of a segment step, or the whole of a file step."""

    step_id: Key[StepId]
    core_start_ms: Key[int]
    run_id: str
    window_index: int | None  # null for a file step
    start_ms: int
    end_ms: int
    status: r.StepStatus
    attempt: int
    attempts_before: int  # those made before the run was last retried
    expiry_count: int
    is_redelivery: bool
    queue_position: int | None  # while a worker may claim it
    due_ms: int | None  # when the scheduler must look: a lease or a wait ends, or a retry is due
    outcome: str | None  # what a worker reported, until the scheduler settles it
    late_count: int | None  # the file's, when the task first read media
    fragment_count: int | None  # likewise
    error: TaskError | None
    output_bytes: int
    queue: Word  # its endpoint's id or its function's, if it has one
    deadline_ms: int | None  # for its callback
    receipt: str | None  # a hash of what its endpoint last reported, to know a repeat
    refused_since_ms: int | None  # when an outage first turned it away
    live_at_ms: int | None  # when it was first queued, if it is a window of a live run
    is_ordered: Flag
    annotation_count: int | None  # of its output; null if that is from before findings were kept


tasks = table(
    "tasks",
    TaskRow,
    Column("output", Json),  # which is large, and so is no part of the row
    Column("state", Text),  # the JSON that it returned, while a later window may start from it
    partial_index("tasks_with_state", "step_id", "core_start_ms", where="state IS NOT NULL"),
    partial_index(
        "live_tasks",
        *("queue", "live_at_ms", "core_start_ms"),
        where="queue_position IS NOT NULL AND live_at_ms IS NOT NULL",
    ),
    Index("tasks_by_status", "step_id", "status", "core_start_ms"),
    partial_index("tasks_by_turn", "queue", "queue_position", where="queue_position IS NOT NULL"),
    partial_index(
        "tasks_by_run_turn", "run_id", "queue", "queue_position", where="queue_position IS NOT NULL"
    ),
    partial_index("tasks_by_due", "due_ms", where="due_ms IS NOT NULL"),
    partial_index("tasks_by_run_due", "run_id", "due_ms", where="due_ms IS NOT NULL"),
    status_check("tasks", TASK.transitions),
)


class FrameRow(Row):
    step_id: Key[StepId]
    t_ms: Key[int]
    core_start_ms: int  # of its task
    pts_ms: int
    blob_key: str
    blob_offset: int
    byte_size: int
    sha256: str | None


frames = table("frames", FrameRow)


class FunctionRow(Row):
    """A function that python steps may name, as workers say again and again that they have it."""

    name: Key[str]
    offered_until_ms: int


functions = table("functions", FunctionRow)

# Findings


class SeriesRow(Row):
    """All findings that are alike to a search. Its id is a hash of the rest."""

    id: Key[int]
    org_id: str
    stream: str | None
    camera: str | None
    kind: str
    label_bucket: int | None  # not the label, which would outlive its footage here
    confidence_tenths: int | None
    pipeline_id: str
    pipeline_version: int


series = table(
    "series",
    SeriesRow,
    Index("series_by_stream", "org_id", "stream"),
    Index("series_by_kind", "org_id", "kind"),
)


class FindingRow(Row):
    """An annotation in the output of a task that succeeded."""

    id: Annotated[Key[int], SERIAL]
    org_id: str
    series_id: int
    at_ms: int  # for a file with no clock, counted from when it was made
    file_id: str
    start_ms: int
    fingerprint: str  # the same in its twins, which other runs or windows reported
    run_id: str
    step_id: str
    core_start_ms: int
    label: Annotated[str, Json] | None
    confidence: float | None
    words: str | None  # of its text, as they are searched
    word_keys: str | None  # which the text index has of those
    annotation: JsonObject
    weight: int  # of twins, the heaviest counts, and then the newest
    corrected_by: str | None  # the id of the review step that replaced it


findings = table(
    "findings",
    FindingRow,
    Index("findings_by_series", "series_id", "at_ms", "id"),
    Index("findings_by_time", "org_id", "at_ms", "id"),
    Index("findings_by_file", "file_id", "start_ms", "fingerprint"),
)
event.listen(findings, "after_create", lambda _, connection, **__: text_index.create(connection))
event.listen(findings, "after_drop", lambda _, connection, **__: text_index.drop(connection))


class AlertRow(Row):
    """One event, as a webhook counts them. It grows by each finding that touches it."""

    id: Key[str]
    webhook_id: str
    subject: str  # a stream, or a file that is in none or has no clock
    kind: str
    camera: str | None
    label_bucket: int | None
    from_ms: int
    to_ms: int
    sent_for_ms: int | None  # when the finding that was sent was recorded
    file_id: str
    created_at_ms: int
    # While a window before it has yet to show whether it starts here.
    unsure_step_id: str | None
    first_finding: JsonObject | None


alerts = table(
    "alerts",
    AlertRow,
    Index("alerts_by_end", "webhook_id", "subject", "kind", "to_ms"),
    Index("alerts_by_file", "file_id"),
    Index("alerts_by_age", "created_at_ms"),
    partial_index("unsure_alerts", "unsure_step_id", where="unsure_step_id IS NOT NULL"),
)

# Endpoints, reviews, batches and webhooks


class EndpointRow(Row):
    id: Key[str]
    org_id: OrgId
    url: str
    header_names: list[str]
    sealed: str  # its signing secret and its headers, encrypted
    timeout_ms: int
    callback_timeout_ms: int
    max_concurrency: int
    created_at_ms: int
    archived_at_ms: int | None
    live_at_ms: int | None  # about when a run that is in no batch last called it
    outage: r.Outage | None  # as the API gives it
    outage_since_ms: int | None
    probe_at_ms: int | None
    probe_count: Count
    # From the start of an outage until no live window is queued.
    is_catching_up: Flag
    name: str | None


endpoints = table(
    "endpoints",
    EndpointRow,
    Index("endpoints_by_org", "org_id", "id"),
    partial_index(
        "endpoints_by_name", "org_id", "name", where="archived_at_ms IS NULL", unique=True
    ),
)


class CallRow(Row):
    """A request to an endpoint that is in flight."""

    id: Key[str]
    endpoint_id: str
    step_id: str
    step_limit: int
    expires_at_ms: int
    is_backlog: bool


calls = table("calls", CallRow, Index("calls_by_endpoint", "endpoint_id"))


class ReviewRow(Row):
    id: Key[str]
    org_id: OrgId
    run_id: RunId
    file_id: str
    step_id: str
    step_key: str
    status: r.ReviewStatus
    input_namespaces: list[str]
    instructions: Annotated[str, Json] | None  # which can hold any text
    decided_by: str | None
    reason: str | None
    patch_sha256: str | None
    kinds: list[str] | None  # those that its corrections replace; they are its step's output
    created_at_ms: int
    expires_at_ms: int
    decided_at_ms: int | None


reviews = table(
    "reviews",
    ReviewRow,
    Index("reviews_by_org", "org_id", "id"),
    Index("reviews_by_status", "org_id", "status", "id"),
    Index("reviews_by_run", "run_id", "id"),
    Index("reviews_by_file", "file_id"),
)


class BatchRow(Row):
    id: Key[str]
    org_id: OrgId
    pipeline_id: PipelineId
    pipeline_version: int
    max_in_flight: int
    created_at_ms: int
    cancel_requested_at_ms: int | None
    completed_at_ms: int | None
    raises_alerts: Flag
    listing: JsonObject | None  # which files it wants, and the last found, until it has them all


batches = table(
    "batches",
    BatchRow,
    Index("batches_by_org", "org_id", "id"),
    partial_index("open_batches", "id", where="completed_at_ms IS NULL"),
)


class WebhookRow(Row):
    id: Key[str]
    org_id: OrgId
    url: str
    topics: list[str]
    sealed: str
    created_at_ms: int
    alert_rule: JsonObject | None  # which findings it is told of


webhooks = table("webhooks", WebhookRow, Index("webhooks_by_org", "org_id", "id"))


class DeliveryRow(Row):
    id: Key[str]
    webhook_id: str  # no foreign key, so that deleting one fails no transaction
    topic: str
    status: r.DeliveryStatus
    file_id: str | None
    body: str | None  # until it is no longer sent
    error: str | None
    attempt: int
    created_at_ms: int
    due_ms: int | None  # its next attempt, or the end of its lease
    leased_attempt: int | None  # the one that is under way
    attempted_at_ms: int | None
    response_status: int | None


deliveries = table(
    "deliveries",
    DeliveryRow,
    Index("deliveries_by_webhook", "webhook_id", "id"),
    partial_index("deliveries_by_due", "webhook_id", "due_ms", "id", where="due_ms IS NOT NULL"),
    partial_index("deliveries_by_file", "file_id", where="body IS NOT NULL"),
    Index("deliveries_by_age", "created_at_ms"),
)

# Events, the audit log, and facts about the installation


class RunEventRow(Row):
    run_id: Key[RunId]
    sequence: Key[int]
    topic: str
    data: JsonObject


run_events = table("run_events", RunEventRow)


class EventRow(Row):
    """The outbox and the event log: a row for each reader of an event, until it is handled."""

    id: Annotated[Key[int], SERIAL]
    reader: str
    topic: str
    file_id: str
    payload: str


events = table(
    "events",
    EventRow,
    Index("events_by_reader", "reader", "id"),
    sqlite_autoincrement=True,
)


class SetAsideRow(Row):
    id: Key[str]
    topic: str
    place: str
    reason: str
    payload: bytes
    at_ms: int


set_aside_events = table("set_aside_events", SetAsideRow)


class AuditRow(Row):
    id: Key[str]
    org_id: OrgId
    at_ms: int
    action: r.AuditAction
    actor: str
    key_id: str | None
    address: str | None
    file_id: str | None
    details: JsonObject


audit_entries = table(
    "audit_entries",
    AuditRow,
    Index("audit_by_org", "org_id", "id"),
    Index("audit_by_action", "org_id", "action", "id"),
    Index("audit_by_actor", "org_id", "actor", "id"),
    Index("audit_by_time", "org_id", "at_ms"),
    partial_index("audit_by_file", "file_id", "id", where="file_id IS NOT NULL"),
)


class FactRow(Row):
    name: Key[str]
    value: str


facts = table("facts", FactRow)
