"""Endpoints, reviews, batches and webhooks."""

from typing import Annotated

from sqlalchemy import Index

from fragline import resources as r
from store.database.rows import (
    Count,
    Flag,
    Json,
    JsonObject,
    Key,
    Row,
    partial_index,
    table,
)
from store.database.schema.common import OrgId, PipelineId, RunId


class EndpointRow(Row):
    id: Key[str]
    org_id: OrgId
    url: str
    header_names: list[str]
    sealed: str  # its signing secret and its headers, encrypted
    timeout_ms: int
    callback_timeout_ms: int
    max_concurrency: int
    created_at_ms: int
    archived_at_ms: int | None
    live_at_ms: int | None  # about when a run that is in no batch last called it
    outage: r.Outage | None  # as the API gives it
    outage_since_ms: int | None
    probe_at_ms: int | None
    probe_count: Count
    # From the start of an outage until no live window is queued.
    is_catching_up: Flag
    name: str | None


endpoints = table(
    "endpoints",
    EndpointRow,
    Index("endpoints_by_org", "org_id", "id"),
    partial_index(
        "endpoints_by_name", "org_id", "name", where="archived_at_ms IS NULL", unique=True
    ),
)


class CallRow(Row):
    """A request to an endpoint that is in flight."""

    id: Key[str]
    endpoint_id: str
    step_id: str
    step_limit: int
    expires_at_ms: int
    is_backlog: bool


calls = table("calls", CallRow, Index("calls_by_endpoint", "endpoint_id"))


class ReviewRow(Row):
    id: Key[str]
    org_id: OrgId
    run_id: RunId
    file_id: str
    step_id: str
    step_key: str
    status: r.ReviewStatus
    input_namespaces: list[str]
    instructions: Annotated[str, Json] | None  # which can hold any text
    decided_by: str | None
    reason: str | None
    patch_sha256: str | None
    kinds: list[str] | None  # those that its corrections replace; they are its step's output
    created_at_ms: int
    expires_at_ms: int
    decided_at_ms: int | None


reviews = table(
    "reviews",
    ReviewRow,
    Index("reviews_by_org", "org_id", "id"),
    Index("reviews_by_status", "org_id", "status", "id"),
    Index("reviews_by_run", "run_id", "id"),
    Index("reviews_by_file", "file_id"),
)


class BatchRow(Row):
    id: Key[str]
    org_id: OrgId
    pipeline_id: PipelineId
    pipeline_version: int
    max_in_flight: int
    created_at_ms: int
    cancel_requested_at_ms: int | None
    completed_at_ms: int | None
    raises_alerts: Flag
    listing: JsonObject | None  # which files it wants, and the last found, until it has them all


batches = table(
    "batches",
    BatchRow,
    Index("batches_by_org", "org_id", "id"),
    partial_index("open_batches", "id", where="completed_at_ms IS NULL"),
)


class WebhookRow(Row):
    id: Key[str]
    org_id: OrgId
    url: str
    topics: list[str]
    sealed: str
    created_at_ms: int
    alert_rule: JsonObject | None  # which findings it is told of


webhooks = table("webhooks", WebhookRow, Index("webhooks_by_org", "org_id", "id"))


class DeliveryRow(Row):
    id: Key[str]
    webhook_id: str  # no foreign key, so that deleting one fails no transaction
    topic: str
    status: r.DeliveryStatus
    file_id: str | None
    body: str | None  # until it is no longer sent
    error: str | None
    attempt: int
    created_at_ms: int
    due_ms: int | None  # its next attempt, or the end of its lease
    leased_attempt: int | None  # the one that is under way
    attempted_at_ms: int | None
    response_status: int | None


deliveries = table(
    "deliveries",
    DeliveryRow,
    Index("deliveries_by_webhook", "webhook_id", "id"),
    partial_index("deliveries_by_due", "webhook_id", "due_ms", "id", where="due_ms IS NOT NULL"),
    partial_index("deliveries_by_file", "file_id", where="body IS NOT NULL"),
    Index("deliveries_by_age", "created_at_ms"),
)
