"""Holds. Deletion and retention take the same lock, so a hold that was confirmed always counts."""

from fragline.errors import Refusal
from store import audit
from store.audit import Actor
from store.database import Record, Transaction
from store.files import get_file, load_file, lock_file
from store.tables import files


def place_hold(tx: Transaction, org_id: str, file_id: str, actor: Actor, reason: str) -> Record:
    file = lock_file(tx, get_file(tx, org_id, file_id).id)
    if file.status == "deleted":
        raise Refusal("file_deleted")
    if file.hold and file.hold["reason"] == reason:
        return file
    hold = {"reason": reason, "placed_by": actor.name, "placed_at_ms": tx.now_ms}
    tx.update(files, file_id, hold=hold)
    audit.record(tx, org_id, actor, "hold.placed", file_id, reason=reason)
    return load_file(tx, file_id)


def release_hold(tx: Transaction, org_id: str, file_id: str, actor: Actor) -> Record:
    file = lock_file(tx, get_file(tx, org_id, file_id).id)
    if file.hold is None:
        return file
    tx.update(files, file_id, hold=None)
    audit.record(tx, org_id, actor, "hold.released", file_id, reason=file.hold["reason"])
    return load_file(tx, file_id)
