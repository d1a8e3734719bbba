"""Uploads as plain bytes, live streams, where and when a file was recorded, and device keys."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("keys", sa.Column("stream_globs", sa.Text))
    op.add_column("keys", sa.Column("pipelines", sa.Text))
    op.add_column("fragments", sa.Column("declared_offset", sa.BigInteger))
    _extend_files()
    op.create_table(
        "file_labels",
        sa.Column("org_id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, primary_key=True),
        sa.Column("file_id", sa.Text, sa.ForeignKey("files.id"), primary_key=True),
    )
    op.create_table(
        "parts",
        sa.Column("file_id", sa.Text, sa.ForeignKey("files.id"), primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("blob_key", sa.Text, nullable=False),
        sa.Column("byte_size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
    )
    op.create_table(
        "pushed_hashes",
        sa.Column("file_id", sa.Text, sa.ForeignKey("files.id"), primary_key=True),
        sa.Column("sha256", sa.Text, primary_key=True),
    )
    texts = ("last_file_id", "first_file_id", "file_id", "run_id", "pipeline", "init_sha256")
    op.create_table(
        "streams",
        sa.Column("org_id", sa.Text, sa.ForeignKey("orgs.id"), primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text) for name in (*texts, "connection", "cut", "error")),
        sa.Column("seen_at_ms", sa.BigInteger),
        sa.Column("commit_count", sa.BigInteger, nullable=False),
        sa.Column("is_wanted", sa.Boolean, nullable=False),
        sa.Column("is_continuing", sa.Boolean, nullable=False),
        sa.Column("is_replaying", sa.Boolean, nullable=False),
    )


def _extend_files() -> None:
    for name in (
        *("device", "stream", "labels", "previous_file_id", "clock"),
        *("upload_method", "stage", "splitter", "flaw", "md5", "tus_metadata"),
    ):
        op.add_column("files", sa.Column(name, sa.Text))
    for name in ("recorded_at_ms", "recorded_until_ms", "total_bytes", "conversion_due_ms"):
        op.add_column("files", sa.Column(name, sa.BigInteger))
    for name in ("received_bytes", "part_bytes", "conversion_attempt", "converted_bytes"):
        op.add_column("files", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column(
        "files", sa.Column("is_foreign", sa.Boolean, nullable=False, server_default=sa.false())
    )
    for name, columns, given in (
        ("files_by_stream", ["org_id", "stream", "id"], "stream"),
        ("files_by_md5", ["org_id", "md5", "id"], "md5"),
        ("files_by_recorded_at", ["org_id", "recorded_at_ms"], "recorded_at_ms"),
        ("files_by_conversion", ["conversion_due_ms"], "conversion_due_ms"),
    ):
        where = sa.text(f"{given} IS NOT NULL")
        op.create_index(name, "files", columns, sqlite_where=where, postgresql_where=where)
