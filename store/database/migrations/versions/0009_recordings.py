"""Recordings that are indexed as they arrive, and recordings with several cameras."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("indexing", "camera", "first_camera_id", "sibling_ids"):
        op.add_column("files", sa.Column(name, sa.Text))
    op.add_column("files", sa.Column("index_offset", sa.BigInteger))
    for name, kind, default in (
        ("index_bytes", sa.BigInteger(), "0"),
        ("awaits_settings", sa.Boolean(), sa.false()),
    ):
        op.add_column("files", sa.Column(name, kind, nullable=False, server_default=default))
    op.add_column("segments", sa.Column("packed_run", sa.LargeBinary))
    only = sa.text("awaits_settings IS true")
    columns = ["org_id", "stream"]
    op.create_index(
        "files_awaiting_settings", "files", columns, sqlite_where=only, postgresql_where=only
    )
