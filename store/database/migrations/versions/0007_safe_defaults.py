"""Promoted versions, failed windows, outages, ages of idempotency keys, and holds on copies."""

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

    op.execute(  # what a deletion now removes
        "DELETE FROM run_events WHERE topic IN ('pipeline_window.completed',"
        " 'pipeline_step.progress', 'pipeline_step.retrying', 'pipeline_step.waiting_external')"
        " AND run_id IN (SELECT runs.id FROM runs JOIN files ON files.id = runs.file_id"
        " WHERE files.status = 'deleted')"
    )

    op.add_column("files", sa.Column("inherited_hold", sa.Text))
    _extend_holds_to_copies()
    _add_outages()


def _add_outages() -> None:
    _add_count("endpoints", "probe_count")
    for table in ("steps", "endpoints"):
        op.add_column(table, sa.Column("outage", sa.Text))
    for table, name in (
        ("tasks", "live_at_ms"),
        ("tasks", "refused_since_ms"),
        ("endpoints", "outage_since_ms"),
        ("endpoints", "probe_at_ms"),
    ):
        op.add_column(table, sa.Column(name, sa.BigInteger))
    catching_up = sa.Column("is_catching_up", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("endpoints", catching_up)
    columns = ["lane", "live_at_ms", "core_start_ms"]
    live = sa.text("turn IS NOT NULL AND live_at_ms IS NOT NULL")
    op.create_index("live_tasks", "tasks", columns, sqlite_where=live, postgresql_where=live)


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
