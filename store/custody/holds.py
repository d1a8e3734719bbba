"""Holds. Deletion and retention take the same lock, so a hold that was confirmed always counts."""

from typing import Any

from fragline.errors import Refusal
from store.access import audit
from store.access.audit import Actor
from store.database import Transaction
from store.database.schema import FileRow, files
from store.files.model import get_file, inherited_hold_of, load_file, lock_family, lock_recording


def place_hold(tx: Transaction, org_id: str, file_id: str, actor: Actor, reason: str) -> FileRow:
    """Hold a recording: the file, and those of its other cameras."""
    cameras = lock_recording(tx, get_file(tx, org_id, file_id).id)
    if (file := load_file(tx, file_id)).status == "deleted":
        raise Refusal("file_deleted")
    if file.hold and file.hold["reason"] == reason:
        return file
    _set_hold(tx, cameras, {"reason": reason, "placed_by": actor.name, "placed_at_ms": tx.now_ms})
    for each in cameras:
        audit.record(tx, org_id, actor, "hold.placed", each.id, reason=reason)
    return load_file(tx, file_id)


def release_hold(tx: Transaction, org_id: str, file_id: str, actor: Actor) -> FileRow:
    cameras = lock_recording(tx, get_file(tx, org_id, file_id).id)
    file = load_file(tx, file_id)
    if file.hold is None and file.inherited_hold:
        source_id = file.inherited_hold["file_id"]
        raise Refusal("file_held", f"The hold is on its source, {source_id}. Release it there.")
    if file.hold is None:
        return file
    _set_hold(tx, cameras, None)
    for each in cameras:
        audit.record(tx, org_id, actor, "hold.released", each.id, reason=file.hold["reason"])
    return load_file(tx, file_id)


def _set_hold(tx: Transaction, cameras: list[FileRow], hold: dict[str, Any] | None) -> None:
    """Set the files' own hold, and pass the change on to all that was made from them."""
    for each in cameras:
        tx.update(files, each.id, hold=hold)
    for made in lock_family(tx, cameras[0].id)[len(cameras) :]:  # each comes after its source
        if made.status != "deleted":
            tx.update(files, made.id, inherited_hold=inherited_hold_of(tx, made))
