"""Organizations and their keys."""

from sqlalchemy import Index

from fragline import resources as r
from store.database.rows import (
    Flag,
    Key,
    Row,
    table,
)
from store.database.schema.common import OrgId


class OrgRow(Row):
    id: Key[str]
    name: str


orgs = table("orgs", OrgRow, Index("orgs_by_name", "name", unique=True))


class KeyRow(Row):
    id: Key[str]
    org_id: OrgId
    name: str
    scope: r.KeyScope
    secret_sha256: str
    created_at_ms: int
    revoked_at_ms: int | None
    stream_globs: list[str] | None
    pipelines: list[str] | None  # ids or names
    expires_at_ms: int | None  # a time of day, as a person chose it
    is_redacted_only: Flag
    used_at_ms: int | None


keys = table("keys", KeyRow)


class IdempotencyKeyRow(Row):
    org_id: Key[OrgId]
    scope: Key[str]
    key_sha256: Key[str]
    request_sha256: str
    resource_id: str
    created_at_ms: int | None


idempotency_keys = table(
    "idempotency_keys", IdempotencyKeyRow, Index("idempotency_keys_by_age", "created_at_ms")
)
