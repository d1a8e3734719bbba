"""Files, their stored bytes, and their windows."""

from sqlalchemy import Index

from fragline import resources as r
from store.database.rows import (
    Count,
    Flag,
    JsonObject,
    Key,
    Row,
    Word,
    partial_index,
    status_check,
    table,
)
from store.database.schema.common import (
    AWAITS_SETTINGS,
    IS_HELD,
    IS_KEPT,
    IS_OPEN_UPLOAD,
    IS_UNTALLIED,
    FileId,
    OrgId,
)
from store.states import FILE, FileStage, FileState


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
