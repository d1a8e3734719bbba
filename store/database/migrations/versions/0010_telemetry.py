"""Telemetry, attachments, the index by place, and the order of a camera's files by their time."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("path", "sent_stream", "telemetry"):
        op.add_column("files", sa.Column(name, sa.Text))
    for name in ("camera_ms", "shown_at_ms"):
        op.add_column("files", sa.Column(name, sa.BigInteger))
    for name in ("filed_at_ms", "attached_bytes"):
        op.add_column("files", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    for name in ("has_local_time", "has_route"):
        op.add_column(
            "files", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        )
    op.execute("UPDATE files SET filed_at_ms = coalesce(recorded_at_ms, created_at_ms)")
    op.execute("ALTER TABLE files DROP COLUMN previous_file_id")  # it is now looked up
    for name, columns, where in (
        ("files_by_camera", ["camera", "filed_at_ms", "id"], "stream IS NOT NULL"),
        ("files_by_stream_and_time", ["recorded_at_ms"], "stream IS NOT NULL"),
        ("files_by_camera_time", ["camera_ms"], "camera_ms IS NOT NULL"),
        ("files_with_true_time", ["camera_ms"], "shown_at_ms IS NOT NULL"),
    ):
        only = sa.text(where)
        indexed = ["org_id", "stream", *columns]
        op.create_index(name, "files", indexed, sqlite_where=only, postgresql_where=only)
    op.create_table(
        "telemetry",
        _file_id(),
        sa.Column("source", sa.Text, primary_key=True),
        *(_number(name, primary_key=True) for name in ("start_ms", "number")),
        *(sa.Column(name, sa.BigInteger) for name in ("south", "north", "west", "east")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("fixes", "accelerations")),
    )
    op.create_table(
        "places",
        _file_id(),
        _number("cell", primary_key=True),
        sa.Column("org_id", sa.Text, nullable=False),
    )
    op.create_index("places_by_cell", "places", ["org_id", "cell", "file_id"])
    op.create_table(
        "attachments",
        _file_id(),
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "blob_key")),
        sa.Column("blob_offset", sa.BigInteger, nullable=False, server_default="0"),
        _number("byte_size"),
        sa.Column("sha256", sa.Text, nullable=False),
        _number("created_at_ms"),
    )


def _file_id() -> sa.Column[str]:
    return sa.Column("file_id", sa.Text, sa.ForeignKey("files.id"), primary_key=True)


def _number(name: str, primary_key: bool = False) -> sa.Column[int]:
    return sa.Column(
        name, sa.BigInteger, nullable=False, primary_key=primary_key, autoincrement=False
    )
