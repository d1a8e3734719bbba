"""Events, the audit log, and facts about the installation."""

from typing import Annotated

from sqlalchemy import Index

from fragline import resources as r
from store.database.rows import (
    SERIAL,
    JsonObject,
    Key,
    Row,
    partial_index,
    table,
)
from store.database.schema.common import OrgId, RunId


class RunEventRow(Row):
    run_id: Key[RunId]
    sequence: Key[int]
    topic: str
    data: JsonObject


run_events = table("run_events", RunEventRow)


class EventRow(Row):
    """The outbox and the event log: a row for each reader of an event, until it is handled."""

    id: Annotated[Key[int], SERIAL]
    reader: str
    topic: str
    file_id: str
    payload: str


events = table(
    "events",
    EventRow,
    Index("events_by_reader", "reader", "id"),
    sqlite_autoincrement=True,
)


class SetAsideRow(Row):
    id: Key[str]
    topic: str
    place: str
    reason: str
    payload: bytes
    at_ms: int


set_aside_events = table("set_aside_events", SetAsideRow)


class AuditRow(Row):
    id: Key[str]
    org_id: OrgId
    at_ms: int
    action: r.AuditAction
    actor: str
    key_id: str | None
    address: str | None
    file_id: str | None
    details: JsonObject


audit_entries = table(
    "audit_entries",
    AuditRow,
    Index("audit_by_org", "org_id", "id"),
    Index("audit_by_action", "org_id", "action", "id"),
    Index("audit_by_actor", "org_id", "actor", "id"),
    Index("audit_by_time", "org_id", "at_ms"),
    partial_index("audit_by_file", "file_id", "id", where="file_id IS NOT NULL"),
)


class FactRow(Row):
    name: Key[str]
    value: str


facts = table("facts", FactRow)
