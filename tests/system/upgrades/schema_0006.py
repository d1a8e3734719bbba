"""The schema of the first release, for tests that start from it without running its code."""

from sqlalchemy import text

_TYPES = {
    "sqlite": {"serial": "INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT", "bytes": "BLOB", "no": "0"},
    "postgresql": {"serial": "BIGSERIAL PRIMARY KEY", "bytes": "BYTEA", "no": "false"},
}

_SCHEMA = """
CREATE TABLE calls (
    id TEXT NOT NULL, endpoint_id TEXT NOT NULL, step_id TEXT NOT NULL, step_limit BIGINT NOT NULL,
    expires_at_ms BIGINT NOT NULL, is_backlog BOOLEAN NOT NULL, PRIMARY KEY (id)
);
CREATE INDEX calls_by_endpoint ON calls (endpoint_id);

CREATE TABLE deliveries (
    id TEXT NOT NULL, webhook_id TEXT NOT NULL, topic TEXT NOT NULL, status TEXT NOT NULL,
    file_id TEXT, body TEXT, error TEXT, attempt BIGINT NOT NULL, created_at_ms BIGINT NOT NULL,
    due_ms BIGINT, leased_attempt BIGINT, attempted_at_ms BIGINT, response_status BIGINT,
    PRIMARY KEY (id)
);
CREATE INDEX deliveries_by_age ON deliveries (created_at_ms);
CREATE INDEX deliveries_by_due ON deliveries (webhook_id, due_ms, id) WHERE due_ms IS NOT NULL;
CREATE INDEX deliveries_by_file ON deliveries (file_id) WHERE body IS NOT NULL;
CREATE INDEX deliveries_by_webhook ON deliveries (webhook_id, id);

CREATE TABLE events (
    id {serial}, reader TEXT NOT NULL, topic TEXT NOT NULL, file_id TEXT NOT NULL,
    payload TEXT NOT NULL
);
CREATE INDEX events_by_reader ON events (reader, id);

CREATE TABLE facts (
    name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name)
);

CREATE TABLE orgs (
    id TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (id)
);
CREATE UNIQUE INDEX orgs_by_name ON orgs (name);

CREATE TABLE set_aside_events (
    id TEXT NOT NULL, topic TEXT NOT NULL, place TEXT NOT NULL, reason TEXT NOT NULL,
    payload {bytes} NOT NULL, at_ms BIGINT NOT NULL, PRIMARY KEY (id)
);

CREATE TABLE audit_entries (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id), at_ms BIGINT NOT NULL,
    action TEXT NOT NULL, actor TEXT NOT NULL, key_id TEXT, address TEXT, file_id TEXT,
    details TEXT NOT NULL, PRIMARY KEY (id)
);
CREATE INDEX audit_by_action ON audit_entries (org_id, action, id);
CREATE INDEX audit_by_actor ON audit_entries (org_id, actor, id);
CREATE INDEX audit_by_file ON audit_entries (file_id, id) WHERE file_id IS NOT NULL;
CREATE INDEX audit_by_org ON audit_entries (org_id, id);
CREATE INDEX audit_by_time ON audit_entries (org_id, at_ms);

CREATE TABLE endpoints (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id), url TEXT NOT NULL,
    header_names TEXT NOT NULL, sealed TEXT NOT NULL, timeout_ms BIGINT NOT NULL,
    callback_timeout_ms BIGINT NOT NULL, max_concurrency BIGINT NOT NULL,
    created_at_ms BIGINT NOT NULL, archived_at_ms BIGINT, live_at_ms BIGINT, PRIMARY KEY (id)
);
CREATE INDEX endpoints_by_org ON endpoints (org_id, id);

CREATE TABLE files (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id), filename TEXT NOT NULL,
    status TEXT NOT NULL, byte_size BIGINT NOT NULL, fragment_count BIGINT NOT NULL,
    held_count BIGINT NOT NULL, late_count BIGINT NOT NULL, watermark_ms BIGINT NOT NULL,
    duration_ms BIGINT, tracks TEXT NOT NULL, warnings TEXT NOT NULL, error TEXT, timeline TEXT,
    init_key TEXT, init_sha256 TEXT, moov_offset BIGINT, moov_size BIGINT,
    created_at_ms BIGINT NOT NULL, updated_at_ms BIGINT NOT NULL, device TEXT, stream TEXT,
    labels TEXT, previous_file_id TEXT, clock TEXT, upload_method TEXT, stage TEXT, splitter TEXT,
    flaw TEXT, md5 TEXT, tus_metadata TEXT, recorded_at_ms BIGINT, recorded_until_ms BIGINT,
    total_bytes BIGINT, conversion_due_ms BIGINT, received_bytes BIGINT NOT NULL DEFAULT '0',
    part_bytes BIGINT NOT NULL DEFAULT '0', conversion_attempt BIGINT NOT NULL DEFAULT '0',
    converted_bytes BIGINT NOT NULL DEFAULT '0', is_foreign BOOLEAN NOT NULL DEFAULT {no},
    source_file_id TEXT, source_run_id TEXT, source_step_key TEXT, advanced_at_ms BIGINT, hold TEXT,
    purge_due_ms BIGINT, uploader TEXT NOT NULL DEFAULT '',
    tallied_bytes BIGINT NOT NULL DEFAULT '0', tallied_status TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (id)
);
CREATE INDEX files_by_conversion ON files (conversion_due_ms) WHERE conversion_due_ms IS NOT NULL;
CREATE INDEX files_by_md5 ON files (org_id, md5, id) WHERE md5 IS NOT NULL;
CREATE INDEX files_by_org ON files (org_id, id);
CREATE INDEX files_by_purge ON files (purge_due_ms) WHERE purge_due_ms IS NOT NULL;
CREATE INDEX files_by_recorded_at ON files (org_id, recorded_at_ms)
    WHERE recorded_at_ms IS NOT NULL;
CREATE INDEX files_by_source ON files (source_file_id, id) WHERE source_file_id IS NOT NULL;
CREATE INDEX files_by_status ON files (status, org_id, id);
CREATE INDEX files_by_stream ON files (org_id, stream, id) WHERE stream IS NOT NULL;
CREATE INDEX kept_files ON files (id) WHERE status <> 'deleted';
CREATE INDEX open_uploads ON files (org_id, uploader)
    WHERE status = 'receiving' AND (stage IS NULL OR stage <> 'processing');
CREATE INDEX untallied_files ON files (org_id, uploader) WHERE tallied_status <> status;

CREATE TABLE idempotency_keys (
    org_id TEXT NOT NULL REFERENCES orgs (id), scope TEXT NOT NULL, key_sha256 TEXT NOT NULL,
    request_sha256 TEXT NOT NULL, resource_id TEXT NOT NULL,
    PRIMARY KEY (org_id, scope, key_sha256)
);

CREATE TABLE keys (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id), name TEXT NOT NULL,
    scope TEXT NOT NULL, secret_sha256 TEXT NOT NULL, created_at_ms BIGINT NOT NULL,
    revoked_at_ms BIGINT, stream_globs TEXT, pipelines TEXT, PRIMARY KEY (id)
);

CREATE TABLE pipelines (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id), name TEXT NOT NULL,
    latest_version BIGINT NOT NULL, created_at_ms BIGINT NOT NULL, archived_at_ms BIGINT,
    PRIMARY KEY (id)
);
CREATE UNIQUE INDEX pipelines_by_name ON pipelines (org_id, name) WHERE archived_at_ms IS NULL;
CREATE INDEX pipelines_by_org ON pipelines (org_id, id);

CREATE TABLE streams (
    org_id TEXT NOT NULL REFERENCES orgs (id), name TEXT NOT NULL, last_file_id TEXT,
    first_file_id TEXT, file_id TEXT, run_id TEXT, pipeline TEXT, init_sha256 TEXT, connection TEXT,
    cut TEXT, error TEXT, seen_at_ms BIGINT, commit_count BIGINT NOT NULL,
    is_wanted BOOLEAN NOT NULL, is_continuing BOOLEAN NOT NULL, is_replaying BOOLEAN NOT NULL,
    PRIMARY KEY (org_id, name)
);

CREATE TABLE tallies (
    org_id TEXT NOT NULL REFERENCES orgs (id), uploader TEXT NOT NULL, stored_bytes BIGINT NOT NULL,
    PRIMARY KEY (org_id, uploader)
);

CREATE TABLE webhooks (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id), url TEXT NOT NULL,
    topics TEXT NOT NULL, sealed TEXT NOT NULL, created_at_ms BIGINT NOT NULL, PRIMARY KEY (id)
);
CREATE INDEX webhooks_by_org ON webhooks (org_id, id);

CREATE TABLE batches (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id),
    pipeline_id TEXT NOT NULL REFERENCES pipelines (id), pipeline_version BIGINT NOT NULL,
    max_in_flight BIGINT NOT NULL, created_at_ms BIGINT NOT NULL, cancel_requested_at_ms BIGINT,
    completed_at_ms BIGINT, PRIMARY KEY (id)
);
CREATE INDEX batches_by_org ON batches (org_id, id);
CREATE INDEX open_batches ON batches (id) WHERE completed_at_ms IS NULL;

CREATE TABLE boundaries (
    file_id TEXT NOT NULL REFERENCES files (id), time_ms BIGINT NOT NULL,
    PRIMARY KEY (file_id, time_ms)
);

CREATE TABLE file_labels (
    org_id TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL,
    file_id TEXT NOT NULL REFERENCES files (id), PRIMARY KEY (org_id, name, value, file_id)
);

CREATE TABLE fragments (
    file_id TEXT NOT NULL REFERENCES files (id), number BIGINT NOT NULL, blob_key TEXT NOT NULL,
    byte_size BIGINT NOT NULL, sha256 TEXT NOT NULL, file_offset BIGINT, declared_offset BIGINT,
    PRIMARY KEY (file_id, number)
);

CREATE TABLE late_spans (
    file_id TEXT NOT NULL REFERENCES files (id), number BIGINT NOT NULL, track_id BIGINT NOT NULL,
    start_ms BIGINT NOT NULL, end_ms BIGINT NOT NULL, PRIMARY KEY (file_id, number)
);

CREATE TABLE parts (
    file_id TEXT NOT NULL REFERENCES files (id), start BIGINT NOT NULL, blob_key TEXT NOT NULL,
    byte_size BIGINT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (file_id, start)
);

CREATE TABLE pushed_hashes (
    file_id TEXT NOT NULL REFERENCES files (id), sha256 TEXT NOT NULL,
    PRIMARY KEY (file_id, sha256)
);

CREATE TABLE runs (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id),
    pipeline_id TEXT NOT NULL REFERENCES pipelines (id), pipeline_version BIGINT NOT NULL,
    file_id TEXT NOT NULL REFERENCES files (id), external_id TEXT, status TEXT NOT NULL, error TEXT,
    late_count BIGINT NOT NULL, event_count BIGINT NOT NULL, created_at_ms BIGINT NOT NULL,
    started_at_ms BIGINT, cancel_requested_at_ms BIGINT, completed_at_ms BIGINT, batch_id TEXT,
    is_held BOOLEAN NOT NULL DEFAULT {no}, PRIMARY KEY (id)
);
CREATE INDEX open_runs ON runs (file_id) WHERE completed_at_ms IS NULL;
CREATE INDEX open_runs_by_batch ON runs (batch_id, is_held, id)
    WHERE batch_id IS NOT NULL AND completed_at_ms IS NULL;
CREATE INDEX runs_by_batch ON runs (batch_id, id) WHERE batch_id IS NOT NULL;
CREATE INDEX runs_by_external_id ON runs (org_id, external_id, id);
CREATE INDEX runs_by_file ON runs (file_id, id);
CREATE INDEX runs_by_org ON runs (org_id, id);
CREATE INDEX runs_by_pipeline ON runs (pipeline_id, id);
CREATE INDEX runs_by_status ON runs (org_id, status, id);

CREATE TABLE segments (
    file_id TEXT NOT NULL REFERENCES files (id), track_id BIGINT NOT NULL, number BIGINT NOT NULL,
    fragment_number BIGINT NOT NULL, box_offset BIGINT NOT NULL, box_size BIGINT NOT NULL,
    run_number BIGINT NOT NULL, decode_time BIGINT NOT NULL, duration BIGINT NOT NULL,
    presentation_start BIGINT NOT NULL, seek_time BIGINT, shown_from BIGINT, gap_from BIGINT,
    sample_count BIGINT NOT NULL, byte_count BIGINT NOT NULL, samples_before BIGINT NOT NULL,
    bytes_before BIGINT NOT NULL, PRIMARY KEY (file_id, track_id, number)
);
CREATE INDEX segments_by_seek_time ON segments (file_id, track_id, seek_time, number);

CREATE TABLE versions (
    pipeline_id TEXT NOT NULL REFERENCES pipelines (id), version BIGINT NOT NULL,
    digest TEXT NOT NULL, definition TEXT NOT NULL, created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (pipeline_id, version)
);
CREATE UNIQUE INDEX versions_by_digest ON versions (pipeline_id, digest);

CREATE TABLE window_shapes (
    file_id TEXT NOT NULL REFERENCES files (id), window_ms BIGINT NOT NULL,
    overlap_ms BIGINT NOT NULL, window_count BIGINT NOT NULL, cut_ms BIGINT NOT NULL,
    is_complete BOOLEAN NOT NULL, PRIMARY KEY (file_id, window_ms, overlap_ms)
);
CREATE INDEX open_window_shapes ON window_shapes (file_id) WHERE is_complete IS false;

CREATE TABLE windows (
    file_id TEXT NOT NULL REFERENCES files (id), window_ms BIGINT NOT NULL,
    overlap_ms BIGINT NOT NULL, number BIGINT NOT NULL, start_ms BIGINT NOT NULL,
    core_start_ms BIGINT NOT NULL, end_ms BIGINT NOT NULL,
    PRIMARY KEY (file_id, window_ms, overlap_ms, number)
);

CREATE TABLE reviews (
    id TEXT NOT NULL, org_id TEXT NOT NULL REFERENCES orgs (id),
    run_id TEXT NOT NULL REFERENCES runs (id), file_id TEXT NOT NULL, step_id TEXT NOT NULL,
    step_key TEXT NOT NULL, status TEXT NOT NULL, input_namespaces TEXT NOT NULL, instructions TEXT,
    decided_by TEXT, reason TEXT, patch_sha256 TEXT, kinds TEXT, created_at_ms BIGINT NOT NULL,
    expires_at_ms BIGINT NOT NULL, decided_at_ms BIGINT, PRIMARY KEY (id)
);
CREATE INDEX reviews_by_org ON reviews (org_id, id);
CREATE INDEX reviews_by_run ON reviews (run_id, id);
CREATE INDEX reviews_by_status ON reviews (org_id, status, id);

CREATE TABLE run_events (
    run_id TEXT NOT NULL REFERENCES runs (id), sequence BIGINT NOT NULL, topic TEXT NOT NULL,
    data TEXT NOT NULL, PRIMARY KEY (run_id, sequence)
);

CREATE TABLE steps (
    id TEXT NOT NULL, run_id TEXT NOT NULL REFERENCES runs (id), position BIGINT NOT NULL,
    key TEXT NOT NULL, namespace TEXT NOT NULL, type TEXT NOT NULL, status TEXT NOT NULL,
    attempt BIGINT NOT NULL, watermark_ms BIGINT NOT NULL, opened_count BIGINT NOT NULL,
    opened_ms BIGINT NOT NULL, error TEXT, ready_at_ms BIGINT, started_at_ms BIGINT,
    progress_at_ms BIGINT, completed_at_ms BIGINT, deadline_at_ms BIGINT, PRIMARY KEY (id)
);
CREATE UNIQUE INDEX steps_by_run ON steps (run_id, position);

CREATE TABLE frames (
    step_id TEXT NOT NULL REFERENCES steps (id), t_ms BIGINT NOT NULL,
    core_start_ms BIGINT NOT NULL, pts_ms BIGINT NOT NULL, blob_key TEXT NOT NULL,
    blob_offset BIGINT NOT NULL, byte_size BIGINT NOT NULL, sha256 TEXT,
    PRIMARY KEY (step_id, t_ms)
);

CREATE TABLE tasks (
    step_id TEXT NOT NULL REFERENCES steps (id), core_start_ms BIGINT NOT NULL,
    run_id TEXT NOT NULL, window_index BIGINT, start_ms BIGINT NOT NULL, end_ms BIGINT NOT NULL,
    status TEXT NOT NULL, attempt BIGINT NOT NULL, attempts_before BIGINT NOT NULL,
    expiry_count BIGINT NOT NULL, is_redelivery BOOLEAN NOT NULL, turn BIGINT, due_ms BIGINT,
    outcome TEXT, late_count BIGINT, error TEXT, output_bytes BIGINT NOT NULL, output TEXT,
    lane TEXT NOT NULL DEFAULT '', deadline_ms BIGINT, receipt TEXT, fragment_count BIGINT,
    PRIMARY KEY (step_id, core_start_ms)
);
CREATE INDEX tasks_by_due ON tasks (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX tasks_by_run_due ON tasks (run_id, due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX tasks_by_run_turn ON tasks (run_id, lane, turn) WHERE turn IS NOT NULL;
CREATE INDEX tasks_by_status ON tasks (step_id, status, core_start_ms);
CREATE INDEX tasks_by_turn ON tasks (lane, turn) WHERE turn IS NOT NULL;

CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
INSERT INTO alembic_version VALUES ('0006');
"""


def create(tx):
    for statement in _SCHEMA.format(**_TYPES[tx.connection.dialect.name]).split(";")[:-1]:
        tx.execute(text(statement))
