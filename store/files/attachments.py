"""Sidecars: files that a camera keeps beside a recording. One is never changed or replaced."""

from collections.abc import Sequence

from sqlalchemy import select

from fragline.errors import Refusal
from store.blobs.base import check_fresh
from store.database import Reader, Transaction
from store.database.schema import AttachmentRow, FileRow, attachments, files
from store.files import telemetry
from store.files.fragments import StoredBody
from store.files.model import check_not_deleted, lock_recording
from store.ids import new_id
from store.telemetry.findings import Findings

MAX_ATTACHMENTS = 32


def attachments_of(reader: Reader, file: FileRow) -> Sequence[AttachmentRow]:
    """Return a recording's attachments, oldest first."""
    query = select(attachments).filter_by(file_id=file.first_camera_id or file.id)
    return reader.all(AttachmentRow, query.order_by(attachments.c.id))


def find_attachment(reader: Reader, file: FileRow, id_or_name: str) -> AttachmentRow:
    """Return the one with that id, or the newest of that name."""
    for each in reversed(attachments_of(reader, check_not_deleted(file))):
        if id_or_name in (each.id, each.name):
            return each
    raise Refusal("attachment_not_found")


def attach(
    tx: Transaction, file_id: str, name: str, body: StoredBody, found: Findings
) -> AttachmentRow:
    """Add an attachment, or return the one that has this name and these bytes."""
    file = check_not_deleted(lock_recording(tx, file_id)[0])
    if file.source_file_id:  # or a redacted copy could be given a location
        raise Refusal("upload_method_conflict", "A file that a step made takes no attachments.")
    kept = attachments_of(tx, file)
    if same := next((a for a in kept if (a.name, a.sha256) == (name, body.sha256)), None):
        return same
    if len(kept) >= MAX_ATTACHMENTS:
        raise Refusal("too_large", f"A recording has at most {MAX_ATTACHMENTS} attachments.")
    check_fresh(tx.now_ms, body.written_at_ms)
    row = AttachmentRow(file.id, new_id(), name, *body.extent, body.sha256, tx.now_ms)
    tx.insert(attachments, [vars(row)])
    attached_bytes = file.attached_bytes + body.byte_size
    tx.update(files, file.id, attached_bytes=attached_bytes, tallied_status="")  # to count it anew
    telemetry.record(tx, file.id, found, row.id)
    return row
