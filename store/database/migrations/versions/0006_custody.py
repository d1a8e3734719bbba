"""Holds, deletions that are under way, the hashes of frames, the audit log, and usage."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _partial(name: str, table: str, *columns: str, where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    op.add_column("files", sa.Column("hold", sa.Text))
    op.add_column("files", sa.Column("purge_due_ms", sa.BigInteger))
    _partial("files_by_purge", "files", "purge_due_ms", where="purge_due_ms IS NOT NULL")
    _partial("kept_files", "files", "id", where="status <> 'deleted'")
    # Files that were deleted before now left more behind.
    op.execute("UPDATE files SET purge_due_ms = 0 WHERE status = 'deleted'")
    op.add_column("frames", sa.Column("sha256", sa.Text))
    op.create_table(
        "audit_entries",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("org_id", sa.Text, sa.ForeignKey("orgs.id"), nullable=False),
        sa.Column("at_ms", sa.BigInteger, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("key_id", sa.Text),
        sa.Column("address", sa.Text),
        sa.Column("file_id", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
    )
    op.create_index("audit_by_org", "audit_entries", ["org_id", "id"])
    _partial("audit_by_file", "audit_entries", "file_id", "id", where="file_id IS NOT NULL")
    op.create_index("audit_by_action", "audit_entries", ["org_id", "action", "id"])
    op.create_index("audit_by_actor", "audit_entries", ["org_id", "actor", "id"])
    op.create_index("audit_by_time", "audit_entries", ["org_id", "at_ms"])
    _count_usage()


def _count_usage() -> None:
    for name, kind, default in (
        ("uploader", sa.Text(), ""),
        ("tallied_bytes", sa.BigInteger(), "0"),
        ("tallied_status", sa.Text(), ""),
    ):
        op.add_column("files", sa.Column(name, kind, nullable=False, server_default=default))
    op.create_table(
        "tallies",
        sa.Column("org_id", sa.Text, sa.ForeignKey("orgs.id"), primary_key=True),
        sa.Column("uploader", sa.Text, primary_key=True),
        sa.Column("stored_bytes", sa.BigInteger, nullable=False),
    )
    op.execute("UPDATE files SET uploader = device WHERE device IS NOT NULL")
    # The few files in other states are counted as untallied ones always are.
    op.execute(
        "UPDATE files SET tallied_status = status, tallied_bytes ="
        " CASE status WHEN 'ready' THEN byte_size + part_bytes ELSE 0 END"
        " WHERE status IN ('ready', 'deleted')"
    )
    op.execute(
        "INSERT INTO tallies (org_id, uploader, stored_bytes)"
        " SELECT org_id, uploader, sum(tallied_bytes) FROM files GROUP BY org_id, uploader"
    )
    is_open = "status = 'receiving' AND (stage IS NULL OR stage <> 'processing')"
    _partial("open_uploads", "files", "org_id", "uploader", where=is_open)
    _partial("untallied_files", "files", "org_id", "uploader", where="tallied_status <> status")
