"""Keys for people, share links, and what a manifest needs."""

import sqlalchemy as sa
from alembic import op

from store.database.migrations.columns import add_columns, add_indexes, columns

revision = "0013"
down_revision = "0012"

_INDEXES = (
    ("reviews_by_file", "reviews", "file_id", None),
    ("shares_by_org", "shares", "org_id id", None),
    ("shares_by_file", "shares", "file_id id", None),
    ("shares_by_key", "shares", "key_id", None),
)
_ONE_SOURCE_BACK = sa.text(
    "UPDATE files SET origin_id = (SELECT source_file_id FROM files f WHERE f.id = files.origin_id)"
    " WHERE origin_id IN (SELECT id FROM files WHERE source_file_id IS NOT NULL)"
)


def upgrade() -> None:
    add_columns("keys", number="expires_at_ms? used_at_ms?", off="is_redacted_only")
    add_columns("files", text="origin_id? models? content_sha256?")
    op.create_table(
        "shares",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("org_id", sa.Text, sa.ForeignKey("orgs.id"), nullable=False),
        sa.Column("file_id", sa.Text, sa.ForeignKey("files.id"), nullable=False),
        *columns(
            text="key_id created_by recipient?",
            flag="allows_download",
            number="view_count viewed_at_ms? created_at_ms expires_at_ms revoked_at_ms?",
        ),
    )
    add_indexes(_INDEXES)
    op.execute("UPDATE files SET origin_id = source_file_id WHERE source_file_id IS NOT NULL")
    while op.get_bind().execute(_ONE_SOURCE_BACK).rowcount:
        pass
