"""Endpoints, reviews, batches and webhooks."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _columns(kind: Any, names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(name, sa.Column("id", sa.Text, primary_key=True), *columns)


def _parent(name: str, target: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, sa.ForeignKey(target), nullable=False)


def _index(name: str, table: str, columns: str, where: str | None = None) -> None:
    condition = sa.text(where) if where else None
    op.create_index(
        name, table, columns.split(), sqlite_where=condition, postgresql_where=condition
    )


def upgrade() -> None:
    _endpoints()
    _reviews_and_batches()
    _webhooks()


def _endpoints() -> None:
    _table(
        "endpoints",
        _parent("org_id", "orgs.id"),
        *_columns(sa.Text, "url header_names sealed"),
        *_columns(sa.BigInteger, "timeout_ms callback_timeout_ms max_concurrency created_at_ms"),
        *_columns(sa.BigInteger, "archived_at_ms live_at_ms", nullable=True),
    )
    _index("endpoints_by_org", "endpoints", "org_id id")
    _table(
        "calls",
        *_columns(sa.Text, "endpoint_id step_id"),
        *_columns(sa.BigInteger, "step_limit expires_at_ms"),
        *_columns(sa.Boolean, "is_backlog"),
    )
    _index("calls_by_endpoint", "calls", "endpoint_id")
    op.add_column("tasks", sa.Column("lane", sa.Text, nullable=False, server_default=""))
    op.add_column("tasks", sa.Column("deadline_ms", sa.BigInteger))
    op.add_column("tasks", sa.Column("receipt", sa.Text))
    op.add_column("steps", sa.Column("deadline_at_ms", sa.BigInteger))
    for name, columns in (
        ("tasks_by_turn", "lane turn"),
        ("tasks_by_run_turn", "run_id lane turn"),
    ):
        op.drop_index(name, "tasks")
        _index(name, "tasks", columns, "turn IS NOT NULL")


def _reviews_and_batches() -> None:
    _table(
        "reviews",
        _parent("org_id", "orgs.id"),
        _parent("run_id", "runs.id"),
        *_columns(sa.Text, "file_id step_id step_key status input_namespaces"),
        *_columns(sa.Text, "instructions decided_by reason patch_sha256 kinds", nullable=True),
        *_columns(sa.BigInteger, "created_at_ms expires_at_ms"),
        *_columns(sa.BigInteger, "decided_at_ms", nullable=True),
    )
    _index("reviews_by_org", "reviews", "org_id id")
    _index("reviews_by_status", "reviews", "org_id status id")
    _index("reviews_by_run", "reviews", "run_id id")
    _table(
        "batches",
        _parent("org_id", "orgs.id"),
        _parent("pipeline_id", "pipelines.id"),
        *_columns(sa.BigInteger, "pipeline_version max_in_flight created_at_ms"),
        *_columns(sa.BigInteger, "cancel_requested_at_ms completed_at_ms", nullable=True),
    )
    _index("batches_by_org", "batches", "org_id id")
    _index("open_batches", "batches", "id", "completed_at_ms IS NULL")
    op.add_column("runs", sa.Column("batch_id", sa.Text))
    op.add_column(
        "runs", sa.Column("is_held", sa.Boolean, nullable=False, server_default=sa.false())
    )
    _index("runs_by_batch", "runs", "batch_id id", "batch_id IS NOT NULL")
    is_open = "batch_id IS NOT NULL AND completed_at_ms IS NULL"
    _index("open_runs_by_batch", "runs", "batch_id is_held id", is_open)


def _webhooks() -> None:
    _table(
        "webhooks",
        _parent("org_id", "orgs.id"),
        *_columns(sa.Text, "url topics sealed"),
        *_columns(sa.BigInteger, "created_at_ms"),
    )
    _index("webhooks_by_org", "webhooks", "org_id id")
    _table(
        "deliveries",
        *_columns(sa.Text, "webhook_id topic status"),
        *_columns(sa.Text, "file_id body error", nullable=True),
        *_columns(sa.BigInteger, "attempt created_at_ms"),
        *_columns(sa.BigInteger, "due_ms leased_attempt attempted_at_ms", nullable=True),
        *_columns(sa.BigInteger, "response_status", nullable=True),
    )
    _index("deliveries_by_webhook", "deliveries", "webhook_id id")
    _index("deliveries_by_due", "deliveries", "webhook_id due_ms id", "due_ms IS NOT NULL")
    _index("deliveries_by_file", "deliveries", "file_id", "body IS NOT NULL")
    _index("deliveries_by_age", "deliveries", "created_at_ms")
