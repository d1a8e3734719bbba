"""Promoted versions, failed windows, the age of idempotency keys, and holds that cover copies."""

import json
import time

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _add_count(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))


def upgrade() -> None:
    _add_count("pipelines", "promoted_version")
    op.execute("UPDATE pipelines SET promoted_version = latest_version")

    _add_count("steps", "failed_window_count")
    op.execute(
        "UPDATE steps SET failed_window_count = (SELECT count(*) FROM tasks"
        " WHERE step_id = steps.id AND tasks.status = 'failed' AND window_index IS NOT NULL)"
        " WHERE id IN (SELECT step_id FROM tasks WHERE status = 'failed')"
    )

    op.add_column("idempotency_keys", sa.Column("created_at_ms", sa.BigInteger))
    op.execute(f"UPDATE idempotency_keys SET created_at_ms = {time.time_ns() // 1_000_000}")
    op.create_index("idempotency_keys_by_age", "idempotency_keys", ["created_at_ms"])

    op.add_column("files", sa.Column("inherited_hold", sa.Text))
    _extend_holds_to_copies()


def _extend_holds_to_copies() -> None:
    connection = op.get_bind()
    cover = sa.text(
        "UPDATE files SET inherited_hold = :hold"
        " WHERE source_file_id = :source_id AND status <> 'deleted' RETURNING id, hold"
    )
    held = connection.execute(sa.text("SELECT id, hold FROM files WHERE hold IS NOT NULL")).all()
    for file_id, hold in held:
        inherited, source_ids = json.dumps(json.loads(hold) | {"file_id": file_id}), [file_id]
        for source_id in source_ids:  # which grows
            made = connection.execute(cover, {"hold": inherited, "source_id": source_id})
            source_ids += [row.id for row in made if row.hold is None]
