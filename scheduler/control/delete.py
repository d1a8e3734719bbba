"""Deletes a file with all that was made from it, and cancels their open runs."""

from fragline.errors import Refusal
from scheduler.control.cancel import cancel_if_open
from store.access.audit import Actor, record
from store.database import Transaction
from store.database.schema import FileRow
from store.files.byte_streams import is_open
from store.files.model import (
    empty_file,
    get_file,
    hold_on,
    load_file,
    lock_family,
    lock_recording,
    recording_ids,
)
from store.runs.model import open_run_ids


def delete_file(tx: Transaction, org_id: str, file_id: str, actor: Actor) -> list[FileRow]:
    """Delete a recording and all that was made from it, and return them. A purge follows."""
    return delete_family(tx, lock_family(tx, get_file(tx, org_id, file_id).id), file_id, actor)


def delete_family(
    tx: Transaction, family: list[FileRow], file_id: str, actor: Actor
) -> list[FileRow]:
    """Delete locked files together, on account of one of them."""
    kept = [file for file in family if file.status != "deleted"]
    for file in kept:
        if hold := hold_on(file):
            relation = "from which it was made" if file.id == file_id else "which was made from it"
            held_id = hold["file_id"]
            is_own = held_id in recording_ids(load_file(tx, file_id))
            which = "The file" if is_own else f"File {held_id}, {relation},"
            raise Refusal("file_held", f"{which} is held. Release the hold first.")
    for file in kept:
        for run_id in open_run_ids(tx, file.id):
            cancel_if_open(tx, run_id)
        empty_file(tx, file)
        cause = {} if file.id == file_id else {"with_file_id": file_id}
        record(tx, file.org_id, actor, "file.deleted", file.id, **cause)
    return [load_file(tx, file.id) for file in family]


def delete_open_upload(tx: Transaction, org_id: str, file_id: str, actor: Actor) -> list[FileRow]:
    """Delete a file for its uploader, who may do so only until it is sealed."""
    if not is_open(lock_recording(tx, file_id)[0]):
        message = "A device's key or an upload token cannot delete a file that is sealed."
        raise Refusal("forbidden", message)
    return delete_file(tx, org_id, file_id, actor)
