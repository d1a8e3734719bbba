"""The audit log: who did what. An entry commits with the act, and outlives the file it is about."""

from typing import Any, NamedTuple

from store.database import Transaction
from store.ids import new_id
from store.tables import audit_entries


class Actor(NamedTuple):
    name: str  # a key's, or that of the part of Fragline that acted by itself
    key_id: str | None = None
    address: str | None = None


def record(
    tx: Transaction,
    org_id: str,
    actor: Actor,
    action: str,
    file_id: str | None = None,
    **details: Any,
) -> None:
    who = {"actor": actor.name, "key_id": actor.key_id, "address": actor.address}
    what = {"action": action, "file_id": file_id, "details": details}
    tx.insert(audit_entries, [{"id": new_id(), "org_id": org_id, "at_ms": tx.now_ms} | who | what])
