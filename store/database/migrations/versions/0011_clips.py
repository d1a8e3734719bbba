"""Cards and their recordings, clips, and retention by label."""

import sqlalchemy as sa
from alembic import op

from store.database.migrations.columns import add_columns, add_indexes, columns

revision = "0011"
down_revision = "0010"

_CLIP_STATUSES = "'waiting_for_device', 'processing', 'ready', 'failed', 'cancelled'"
_INDEXES = (
    ("files_by_expiry", "files", "kept_until_ms id", "status <> 'deleted'"),
    ("held_files", "files", "org_id id", "hold IS NOT NULL OR inherited_hold IS NOT NULL"),
    ("files_by_clip", "files", "clip_id id", "clip_id IS NOT NULL"),
    ("cards_by_stream", "cards", "org_id stream", None),
    ("cards_by_request_time", "cards", "requested_at_ms", None),
    ("card_recordings_by_time", "card_recordings", "card_id end_ms", None),
    ("card_recordings_by_camera_time", "card_recordings", "card_id camera_ms", None),
    ("requests_by_clip", "footage_requests", "clip_id", None),
    ("requests_by_card", "footage_requests", "card_id status id", None),
    ("clips_by_org", "clips", "org_id id", None),
    ("clips_by_stream", "clips", "org_id stream id", None),
    ("open_clips", "clips", "org_id stream", "due_ms IS NOT NULL"),
    ("clips_by_due", "clips", "status due_ms", "due_ms IS NOT NULL"),
    ("clip_links_by_clip", "clip_links", "clip_id", None),
)


def upgrade() -> None:
    add_columns("files", text="clip_id? clip_sources? request_id?", count="kept_until_ms")
    add_columns("streams", text="reported_id?", count="silence_told_ms")
    op.create_table(
        "cards",
        *_owned(),
        *columns(
            text="stream device? listing? state send timezone labels cameras month",
            number="generation recording_count unsent_bytes backlog_bytes free_bytes? total_bytes?"
            " budget_bytes? month_bytes seen_at_ms listed_at_ms?",
            count="request_version requested_at_ms",
        ),
    )
    op.create_table(
        "card_recordings",
        sa.Column("card_id", sa.Text, sa.ForeignKey("cards.id"), primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        *columns(
            text="path camera? kind? file_id? clock",
            number="generation camera_count camera_ms? own_start_ms start_ms end_ms",
            flag="is_open is_gone has_local_time",
        ),
    )
    op.create_table(
        "footage_requests",
        sa.Column("id", sa.Text, primary_key=True),
        *columns(
            text="clip_id card_id recording_id status file_id?",
            number="start_ms end_ms",
            flag="is_over_budget",
        ),
    )
    op.create_table(
        "clips",
        *_owned(),
        *columns(
            text="stream cameras? pipeline_id? hold? status waiting? error? parts",
            number="from_ms to_ms attempt due_ms? wait_until_ms created_at_ms completed_at_ms?",
        ),
        sa.CheckConstraint(f"status IN ({_CLIP_STATUSES})", "clips_status"),
    )
    op.create_table(
        "clip_links",
        sa.Column("source_id", sa.Text, sa.ForeignKey("files.id"), primary_key=True),
        sa.Column("clip_id", sa.Text, primary_key=True),
    )
    add_indexes(_INDEXES)


def _owned() -> list[sa.Column[str]]:
    org_id = sa.Column("org_id", sa.Text, sa.ForeignKey("orgs.id"), nullable=False)
    return [sa.Column("id", sa.Text, primary_key=True), org_id]
