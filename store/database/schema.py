"""The schema. A change here needs a migration; a test holds the two equal."""

from typing import Any

import orjson
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
    text,
)

INIT_INDEX = -1  # the init is stored as the fragment before the first
# A query must have these very words for SQLite to use the index that has them.
IS_OPEN_UPLOAD = "status = 'receiving' AND (stage IS NULL OR stage <> 'processing')"
IS_UNTALLIED = "tallied_status <> status"


class Json(TypeDecorator[Any]):
    """Text on every database: PostgreSQL's own JSON types refuse some strings and reorder keys."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else orjson.dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


metadata = MetaData()


def _required(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _optional(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind)


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _parent(name: str, target: str, is_key: bool = False) -> Column[str]:
    return Column(name, Text, ForeignKey(target), nullable=False, primary_key=is_key)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


# Organizations and their keys

orgs = Table(
    "orgs",
    metadata,
    _key("id", Text),
    _required("name", Text),
    Index("orgs_by_name", "name", unique=True),
)

keys = Table(
    "keys",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _required("name", Text),
    _required("scope", Text),
    _required("secret_sha256", Text),
    _required("created_at_ms"),
    _optional("revoked_at_ms"),
    _optional("stream_globs", Json),
    _optional("pipelines", Json),  # ids or names
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    _parent("org_id", "orgs.id", is_key=True),
    _key("scope", Text),
    _key("key_sha256", Text),
    _required("request_sha256", Text),
    _required("resource_id", Text),
    _optional("created_at_ms"),
    Index("idempotency_keys_by_age", "created_at_ms"),
)

# Files, their stored bytes, and their windows

files = Table(
    "files",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _required("filename", Text),
    _required("status", Text),
    _required("byte_size"),
    _required("fragment_count"),  # acknowledged, so also the index of the next
    _required("held_count"),
    _required("late_count"),
    _required("watermark_ms"),
    _optional("duration_ms"),
    _required("tracks", Json),
    _required("warnings", Json),
    _optional("error", Json),
    _optional("timeline", Text),
    _optional("init_key", Text),
    _optional("init_sha256", Text),
    _optional("moov_offset"),
    _optional("moov_size"),
    _required("created_at_ms"),
    _required("updated_at_ms"),
    _optional("advanced_at_ms"),  # when its watermark last rose
    # Where and when it was recorded.
    _optional("device", Text),  # the name of the `ingest` key that made it
    _optional("stream", Text),
    _optional("labels", Json),
    _optional("previous_file_id", Text),
    _optional("clock", Json),
    _optional("recorded_at_ms"),
    _optional("recorded_until_ms"),
    # Of a file that arrives as plain bytes.
    _optional("upload_method", Text),  # null for fragments
    _optional("stage", Text),  # what users see in place of `receiving`
    _optional("total_bytes"),
    _count("received_bytes"),
    _count("part_bytes"),
    _optional("splitter", Json),
    _optional("parse_error", Text),  # why no more fragments are looked for
    # It is no fragmented MP4: its parts are the original, and its fragments are made from them.
    Column("needs_conversion", Boolean, nullable=False, server_default=false()),
    _optional("md5", Text),
    _optional("tus_metadata", Text),
    _optional("conversion_due_ms"),  # when a worker may take it, or its lease ends
    _count("conversion_attempt"),
    _count("converted_bytes"),
    # Of a file that a step made.
    _optional("source_file_id", Text),
    _optional("source_run_id", Text),
    _optional("source_step_key", Text),
    # Of its custody.
    _optional("hold", Json),  # its reason, who placed it, and when
    _optional("inherited_hold", Json),  # the nearest on a file that it was made from, with its id
    _optional("purge_due_ms"),  # it is deleted, and some of its bytes may still be stored
    # Whose limits it counts toward, and what `tallies` holds of it.
    Column("uploader", Text, nullable=False, server_default=""),  # a key's name, if one is known
    _count("tallied_bytes"),
    Column("tallied_status", Text, nullable=False, server_default=""),
    _partial("open_uploads", "org_id", "uploader", where=IS_OPEN_UPLOAD),
    _partial("untallied_files", "org_id", "uploader", where=IS_UNTALLIED),
    _partial("files_by_purge", "purge_due_ms", where="purge_due_ms IS NOT NULL"),
    _partial("kept_files", "id", where="status <> 'deleted'"),
    _partial("files_by_source", "source_file_id", "id", where="source_file_id IS NOT NULL"),
    Index("files_by_org", "org_id", "id"),
    Index("files_by_status", "status", "org_id", "id"),
    _partial("files_by_stream", "org_id", "stream", "id", where="stream IS NOT NULL"),
    _partial("files_by_md5", "org_id", "md5", "id", where="md5 IS NOT NULL"),
    _partial(
        "files_by_recorded_at", "org_id", "recorded_at_ms", where="recorded_at_ms IS NOT NULL"
    ),
    _partial("files_by_conversion", "conversion_due_ms", where="conversion_due_ms IS NOT NULL"),
)

tallies = Table(
    "tallies",
    metadata,
    _parent("org_id", "orgs.id", is_key=True),
    _key("uploader", Text),
    _required("stored_bytes"),
)

file_labels = Table(
    "file_labels",
    metadata,
    _key("org_id", Text),
    _key("name", Text),
    _key("value", Text),
    _parent("file_id", "files.id", is_key=True),
)

parts = Table(
    "parts",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("start"),  # among the sender's bytes
    _required("blob_key", Text),
    _required("byte_size"),
    _required("sha256", Text),
)

streams = Table(
    "streams",
    metadata,
    _parent("org_id", "orgs.id", is_key=True),
    _key("name", Text),
    _optional("last_file_id", Text),  # by any way in; the rest is of live pushes
    _optional("first_file_id", Text),  # of the files that have rolled on from one init
    _optional("file_id", Text),
    _optional("run_id", Text),
    _optional("pipeline", Text),
    _optional("init_sha256", Text),  # as the camera sends it
    _optional("connection", Text),
    _optional("cut", Json),  # the fragment that the last connection left unfinished
    _optional("error", Json),
    _optional("seen_at_ms"),
    _required("commit_count"),
    _required("is_wanted", Boolean),  # by a newer connection
    _required("is_continuing", Boolean),  # the last request said that more would come
    _required("is_replaying", Boolean),  # no new fragment has come since a reconnect
)

# Each fragment of a live push as it was sent, before any was joined to others or rewritten.
pushed_hashes = Table(
    "pushed_hashes",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("sha256", Text),
)

fragments = Table(
    "fragments",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("number"),
    _required("blob_key", Text),
    _required("byte_size"),
    _required("sha256", Text),
    _optional("file_offset"),  # null while it is only held
    _optional("declared_offset"),  # where its sender says that it belongs
)

# One row for each run of one track's samples. Times are in the track's ticks.
segments = Table(
    "segments",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("track_id"),
    _key("number"),
    _required("fragment_number"),
    _required("box_offset"),
    _required("box_size"),
    _required("run_number"),
    _required("decode_time"),
    _required("duration"),
    _required("presentation_start"),
    _optional("seek_time"),  # from when its first keyframe gives the picture on screen
    _optional("shown_from"),
    _optional("gap_from"),
    _required("sample_count"),
    _required("byte_count"),
    _required("samples_before"),
    _required("bytes_before"),
    Index("segments_by_seek_time", "file_id", "track_id", "seek_time", "number"),
)

boundaries = Table(
    "boundaries",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("time_ms"),
)

late_spans = Table(
    "late_spans",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("number"),
    _required("track_id"),
    _required("start_ms"),
    _required("end_ms"),
)

window_shapes = Table(
    "window_shapes",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("window_ms"),
    _key("overlap_ms"),
    _required("window_count"),
    _required("cut_ms"),  # where the last window ends
    _required("is_complete", Boolean),
    _partial("open_window_shapes", "file_id", where="is_complete IS false"),
)

windows = Table(
    "windows",
    metadata,
    _parent("file_id", "files.id", is_key=True),
    _key("window_ms"),
    _key("overlap_ms"),
    _key("number"),
    _required("start_ms"),
    _required("core_start_ms"),
    _required("end_ms"),
)

# Pipelines, runs and their work

pipelines = Table(
    "pipelines",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _required("name", Text),
    _required("latest_version"),
    _required("created_at_ms"),
    _optional("archived_at_ms"),
    _count("promoted_version"),  # which a run uses if it names none
    Index("pipelines_by_org", "org_id", "id"),
    _partial("pipelines_by_name", "org_id", "name", where="archived_at_ms IS NULL", unique=True),
)

versions = Table(
    "versions",
    metadata,
    _parent("pipeline_id", "pipelines.id", is_key=True),
    _key("version"),
    _required("digest", Text),
    _required("definition", Json),
    _required("created_at_ms"),
    Index("versions_by_digest", "pipeline_id", "digest", unique=True),
)

runs = Table(
    "runs",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _parent("pipeline_id", "pipelines.id"),
    _required("pipeline_version"),
    _parent("file_id", "files.id"),
    _optional("external_id", Text),
    _required("status", Text),
    _optional("error", Json),
    _required("late_count"),  # how many of the file's late spans it has been checked against
    _required("event_count"),
    _required("created_at_ms"),
    _optional("started_at_ms"),
    _optional("cancel_requested_at_ms"),
    _optional("completed_at_ms"),
    _optional("batch_id", Text),
    Column("is_held", Boolean, nullable=False, server_default=false()),  # until its batch has room
    _partial("runs_by_batch", "batch_id", "id", where="batch_id IS NOT NULL"),
    _partial(
        "open_runs_by_batch",
        *("batch_id", "is_held", "id"),
        where="batch_id IS NOT NULL AND completed_at_ms IS NULL",
    ),
    Index("runs_by_org", "org_id", "id"),
    Index("runs_by_status", "org_id", "status", "id"),
    Index("runs_by_pipeline", "pipeline_id", "id"),
    Index("runs_by_file", "file_id", "id"),
    Index("runs_by_external_id", "org_id", "external_id", "id"),
    _partial("open_runs", "file_id", where="completed_at_ms IS NULL"),
)

steps = Table(
    "steps",
    metadata,
    _key("id", Text),
    _parent("run_id", "runs.id"),
    _required("position"),
    _required("key", Text),
    _required("namespace", Text),
    _required("type", Text),
    _required("status", Text),
    _required("attempt"),
    _required("watermark_ms"),
    _required("opened_count"),  # windows below this have a task that the scheduler has judged
    _required("opened_ms"),  # where the last of them ends
    _optional("error", Json),
    _optional("ready_at_ms"),
    _optional("started_at_ms"),
    _optional("progress_at_ms"),
    _optional("completed_at_ms"),
    _optional("deadline_at_ms"),
    _count("failed_window_count"),
    _optional("outage", Json),  # while it waits for its endpoint, as the API gives it
    Index("steps_by_run", "run_id", "position", unique=True),
)

# One window of a segment step, or the whole of a file step.
tasks = Table(
    "tasks",
    metadata,
    _parent("step_id", "steps.id", is_key=True),
    _key("core_start_ms"),
    _required("run_id", Text),
    _optional("window_index"),  # null for a file step
    _required("start_ms"),
    _required("end_ms"),
    _required("status", Text),
    _required("attempt"),
    _required("attempts_before"),  # those made before the run was last retried
    _required("expiry_count"),
    _required("is_redelivery", Boolean),
    _optional("turn"),  # its place in its lane's queue, while a worker may claim it
    _optional("due_ms"),  # when the scheduler must look: a lease or a wait ends, or a retry is due
    _optional("outcome", Text),  # what a worker reported, until the scheduler settles it
    _optional("late_count"),  # the file's, when the task first read media
    _optional("fragment_count"),  # likewise
    _optional("error", Json),
    _required("output_bytes"),
    _optional("output", Json),
    Column("lane", Text, nullable=False, server_default=""),  # its endpoint's id, if it has one
    _optional("deadline_ms"),  # for its callback
    _optional("receipt", Text),  # a hash of what its endpoint last reported, to know a repeat
    _optional("refused_since_ms"),  # when an outage first turned it away
    _optional("live_at_ms"),  # when it was first queued, if it is a window of a live run
    _partial(
        "live_tasks",
        *("lane", "live_at_ms", "core_start_ms"),
        where="turn IS NOT NULL AND live_at_ms IS NOT NULL",
    ),
    Index("tasks_by_status", "step_id", "status", "core_start_ms"),
    _partial("tasks_by_turn", "lane", "turn", where="turn IS NOT NULL"),
    _partial("tasks_by_run_turn", "run_id", "lane", "turn", where="turn IS NOT NULL"),
    _partial("tasks_by_due", "due_ms", where="due_ms IS NOT NULL"),
    _partial("tasks_by_run_due", "run_id", "due_ms", where="due_ms IS NOT NULL"),
)

frames = Table(
    "frames",
    metadata,
    _parent("step_id", "steps.id", is_key=True),
    _key("t_ms"),
    _required("core_start_ms"),  # of its task
    _required("pts_ms"),
    _required("blob_key", Text),
    _required("blob_offset"),
    _required("byte_size"),
    _optional("sha256", Text),  # null where an earlier release stored it
)

# Endpoints, reviews, batches and webhooks

endpoints = Table(
    "endpoints",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _required("url", Text),
    _required("header_names", Json),
    _required("sealed", Text),  # its signing secret and its headers, encrypted
    _required("timeout_ms"),
    _required("callback_timeout_ms"),
    _required("max_concurrency"),
    _required("created_at_ms"),
    _optional("archived_at_ms"),
    _optional("live_at_ms"),  # about when a run that is in no batch last called it
    _optional("outage", Json),  # as the API gives it
    _optional("outage_since_ms"),
    _optional("probe_at_ms"),
    _count("probe_count"),
    # From the start of an outage until no live window is queued.
    Column("is_catching_up", Boolean, nullable=False, server_default=false()),
    Index("endpoints_by_org", "org_id", "id"),
)

# A request to an endpoint that is in flight.
calls = Table(
    "calls",
    metadata,
    _key("id", Text),
    _required("endpoint_id", Text),
    _required("step_id", Text),
    _required("step_limit"),
    _required("expires_at_ms"),
    _required("is_backlog", Boolean),
    Index("calls_by_endpoint", "endpoint_id"),
)

reviews = Table(
    "reviews",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _parent("run_id", "runs.id"),
    _required("file_id", Text),
    _required("step_id", Text),
    _required("step_key", Text),
    _required("status", Text),
    _required("input_namespaces", Json),
    _optional("instructions", Json),  # which can hold any text
    _optional("decided_by", Text),
    _optional("reason", Text),
    _optional("patch_sha256", Text),
    _optional("kinds", Json),  # those that its corrections replace; they are its step's output
    _required("created_at_ms"),
    _required("expires_at_ms"),
    _optional("decided_at_ms"),
    Index("reviews_by_org", "org_id", "id"),
    Index("reviews_by_status", "org_id", "status", "id"),
    Index("reviews_by_run", "run_id", "id"),
)

batches = Table(
    "batches",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _parent("pipeline_id", "pipelines.id"),
    _required("pipeline_version"),
    _required("max_in_flight"),
    _required("created_at_ms"),
    _optional("cancel_requested_at_ms"),
    _optional("completed_at_ms"),
    Index("batches_by_org", "org_id", "id"),
    _partial("open_batches", "id", where="completed_at_ms IS NULL"),
)

webhooks = Table(
    "webhooks",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _required("url", Text),
    _required("topics", Json),
    _required("sealed", Text),
    _required("created_at_ms"),
    Index("webhooks_by_org", "org_id", "id"),
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("id", Text),
    _required("webhook_id", Text),  # no foreign key, so that deleting one fails no transaction
    _required("topic", Text),
    _required("status", Text),
    _optional("file_id", Text),
    _optional("body", Text),  # until it is no longer sent
    _optional("error", Text),
    _required("attempt"),
    _required("created_at_ms"),
    _optional("due_ms"),  # its next attempt, or the end of its lease
    _optional("leased_attempt"),  # the one that is under way
    _optional("attempted_at_ms"),
    _optional("response_status"),
    Index("deliveries_by_webhook", "webhook_id", "id"),
    _partial("deliveries_by_due", "webhook_id", "due_ms", "id", where="due_ms IS NOT NULL"),
    _partial("deliveries_by_file", "file_id", where="body IS NOT NULL"),
    Index("deliveries_by_age", "created_at_ms"),
)

# Events, the audit log, and facts about the installation

run_events = Table(
    "run_events",
    metadata,
    _parent("run_id", "runs.id", is_key=True),
    _key("sequence"),
    _required("topic", Text),
    _required("data", Json),
)

# The outbox and the event log: a row for each reader of an event, deleted once it is handled.
events = Table(
    "events",
    metadata,
    # SQLite numbers only INTEGER keys, and without AUTOINCREMENT it would use an id again.
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("reader", Text),
    _required("topic", Text),
    _required("file_id", Text),
    _required("payload", Text),
    Index("events_by_reader", "reader", "id"),
    sqlite_autoincrement=True,
)

set_aside_events = Table(
    "set_aside_events",
    metadata,
    _key("id", Text),
    _required("topic", Text),
    _required("place", Text),
    _required("reason", Text),
    _required("payload", LargeBinary),
    _required("at_ms"),
)

audit_entries = Table(
    "audit_entries",
    metadata,
    _key("id", Text),
    _parent("org_id", "orgs.id"),
    _required("at_ms"),
    _required("action", Text),
    _required("actor", Text),
    _optional("key_id", Text),
    _optional("address", Text),
    _optional("file_id", Text),
    _required("details", Json),
    Index("audit_by_org", "org_id", "id"),
    Index("audit_by_action", "org_id", "action", "id"),
    Index("audit_by_actor", "org_id", "actor", "id"),
    Index("audit_by_time", "org_id", "at_ms"),
    _partial("audit_by_file", "file_id", "id", where="file_id IS NOT NULL"),
)

facts = Table("facts", metadata, _key("name", Text), _required("value", Text))
