"""Files that a step made, when a watermark last rose, and how much each task had to read."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("source_file_id", "source_run_id", "source_step_key"):
        op.add_column("files", sa.Column(name, sa.Text))
    op.add_column("files", sa.Column("advanced_at_ms", sa.BigInteger))
    op.add_column("tasks", sa.Column("fragment_count", sa.BigInteger))
    is_made = sa.text("source_file_id IS NOT NULL")
    op.create_index(
        "files_by_source",
        "files",
        ["source_file_id", "id"],
        sqlite_where=is_made,
        postgresql_where=is_made,
    )
