"""Python steps, their state, findings, alerts and rollouts."""

import sqlalchemy as sa
from alembic import op

from store.database import text_index
from store.database.migrations.columns import add_columns, add_indexes, columns

revision = "0012"
down_revision = "0011"

_INDEXES = (
    ("files_by_filing", "files", "org_id stream filed_at_ms id", None),
    ("tasks_with_state", "tasks", "step_id core_start_ms", "state IS NOT NULL"),
    ("series_by_stream", "series", "org_id stream", None),
    ("series_by_kind", "series", "org_id kind", None),
    ("findings_by_series", "findings", "series_id at_ms id", None),
    ("findings_by_time", "findings", "org_id at_ms id", None),
    ("findings_by_file", "findings", "file_id start_ms fingerprint", None),
    ("alerts_by_end", "alerts", "webhook_id subject kind to_ms", None),
    ("alerts_by_file", "alerts", "file_id", None),
    ("alerts_by_age", "alerts", "created_at_ms", None),
    ("unsure_alerts", "alerts", "unsure_step_id", "unsure_step_id IS NOT NULL"),
)


def upgrade() -> None:
    add_columns("pipelines", text="rollouts?")
    add_columns("steps", off="has_first_state")
    add_columns("tasks", text="state?", number="annotation_count?", off="is_ordered")
    add_columns("endpoints", text="name?")
    add_columns("batches", text="listing?", off="raises_alerts")
    add_columns("webhooks", text="alert_rule?")
    op.create_table(
        "functions",
        sa.Column("name", sa.Text, primary_key=True),
        *columns(number="offered_until_ms"),
    )
    op.create_table(
        "first_states",
        sa.Column("step_id", sa.Text, sa.ForeignKey("steps.id"), primary_key=True),
        *columns(text="state"),
    )
    op.create_table(
        "series",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        *columns(
            text="org_id stream? camera? kind pipeline_id",
            number="label_bucket? confidence_tenths? pipeline_version",
        ),
    )
    op.create_table(
        "findings",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *columns(
            text="org_id file_id fingerprint run_id step_id label? words? word_keys? annotation"
            " corrected_by?",
            number="series_id at_ms start_ms core_start_ms weight",
            share="confidence?",
        ),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Text, primary_key=True),
        *columns(
            text="webhook_id subject kind camera? file_id unsure_step_id? first_finding?",
            number="label_bucket? from_ms to_ms sent_for_ms? created_at_ms",
        ),
    )
    text_index.create(op.get_bind())
    add_indexes(_INDEXES)
    add_indexes([("endpoints_by_name", "endpoints", "org_id name", "archived_at_ms IS NULL")], True)
    # The outputs that exist are indexed in the background, from this task on.
    op.execute("INSERT INTO facts (name, value) SELECT 'unindexed_after', ' 0' FROM tasks LIMIT 1")
