"""Holds, deletions that are under way, the hashes of frames, and the audit log."""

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
