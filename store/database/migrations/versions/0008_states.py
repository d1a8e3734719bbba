"""Plain names for five columns, checks on statuses, and offsets within blobs."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_NEW_NAMES = {
    "files": {"flaw": "parse_error", "is_foreign": "is_kept_whole"},
    "runs": {"is_held": "awaits_admission"},
    "tasks": {"turn": "queue_position", "lane": "queue"},
}
_OF_WORK = (
    "pending ready running waiting_external waiting_review succeeded failed skipped cancelled"
)
_STATES = {
    "files": "receiving processing ready failed deleted",
    "runs": "pending running succeeded filtered failed cancelled",
    "steps": _OF_WORK,
    "tasks": _OF_WORK,
}


def upgrade() -> None:
    for table in ("fragments", "parts"):
        offset = sa.Column("blob_offset", sa.BigInteger, nullable=False, server_default="0")
        op.add_column(table, offset)
    for table, names in _NEW_NAMES.items():
        for old, new in names.items():
            op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    for table, states in _STATES.items():
        listed = ", ".join(f"'{state}'" for state in states.split())
        with op.batch_alter_table(table) as batch:  # SQLite copies the table for this
            batch.create_check_constraint(f"{table}_status", f"status IN ({listed})")
