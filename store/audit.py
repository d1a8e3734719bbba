"""The audit log: who did what. An entry commits with the act, and outlives the file it is about."""

from typing import Any, NamedTuple

from store.database import Reader, Transaction
from store.ids import new_id
from store.paging import Page, PageRequest, matching, read_page
from store.tables import audit_entries


class Actor(NamedTuple):
    name: str  # a key's, or that of the part of Fragline that acted by itself
    key_id: str | None = None
    address: str | None = None


OPERATOR = Actor("operator")  # whoever runs a command on the store itself


class EntryFilter(NamedTuple):
    action: str | None = None
    file_id: str | None = None
    actor: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None


def record(
    tx: Transaction,
    /,
    org_id: str,
    actor: Actor,
    action: str,
    file_id: str | None = None,
    **details: Any,
) -> None:
    who = {"actor": actor.name, "key_id": actor.key_id, "address": actor.address}
    what = {"action": action, "file_id": file_id, "details": details}
    tx.insert(audit_entries, [{"id": new_id(), "org_id": org_id, "at_ms": tx.now_ms} | who | what])


def list_entries(reader: Reader, org_id: str, page: PageRequest, wanted: EntryFilter) -> Page:
    equal = {"action": wanted.action, "file_id": wanted.file_id, "actor": wanted.actor}
    given = {name: value for name, value in equal.items() if value is not None}
    query = matching(audit_entries, org_id, given)
    if wanted.since_ms is not None:
        query = query.where(audit_entries.c.at_ms >= wanted.since_ms)
    if wanted.until_ms is not None:
        query = query.where(audit_entries.c.at_ms < wanted.until_ms)
    return read_page(reader, query, audit_entries.c.id, page)
