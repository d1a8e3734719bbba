"""The transactions of an upload that arrives as plain bytes: by tus, whole, or as a live push.

Offsets count the sender's bytes. `received_bytes` of them are durable: first those that have become
fragments, then the last `part_bytes` as parts.
"""

from dataclasses import asdict, replace
from typing import Any

from fragline.errors import Refusal
from fragline.mp4.splitter import Splitter
from store.blobs.base import check_fresh
from store.database import Transaction
from store.database.schema import FileRow, files, parts
from store.files import fragments
from store.files.fragments import FileWarning, StoredBody
from store.files.model import (
    check_usable,
    emit_watermark,
    fail_file,
    load_file,
    lock_file,
    record_file_event,
    with_warnings,
)
from store.files.parts import delete_parts
from store.files.wall_clock import WallClock

MAX_FILE_BYTES = 256 << 30
CONVERSIONS_SIGNAL = "conversions"


def check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise Refusal("too_large", f"A file has at most {MAX_FILE_BYTES >> 30} GiB.")


def check_room(end: int, total_bytes: int | None) -> None:
    check_file_size(end)
    if total_bytes is not None and end > total_bytes:
        raise Refusal("too_large", f"The body goes past the file's {total_bytes} bytes.")


def is_open(file: FileRow) -> bool:
    return bool(file.status == "receiving" and file.stage != "processing")


def is_complete(file: FileRow) -> bool:
    return bool(file.received_bytes == file.total_bytes)


def check_open(file: FileRow) -> FileRow:
    if not is_open(check_usable(file)):
        raise Refusal("file_sealed", "The file is sealed and takes no more bytes.")
    return file


def check_resumable(file: FileRow) -> None:
    """Refuse a file that cannot take plain bytes. One made for fragments can while it has none."""
    is_untouched = file.upload_method is None and file.init_key is None
    if not is_untouched and file.upload_method not in ("tus", "whole"):
        raise fragments.other_method(file)


def check_offset(file: FileRow, offset: int) -> None:
    if offset != file.received_bytes:
        message = f"The file has {file.received_bytes} bytes, not {offset}. Go on from there."
        raise Refusal("offset_mismatch", message)


def lock_at(tx: Transaction, file_id: str, received_bytes: int) -> FileRow:
    """Lock a file that has exactly so many bytes. Of two requests for one place, the first wins."""
    file = check_open(lock_file(tx, file_id))
    check_resumable(file)
    check_offset(file, received_bytes)
    if file.upload_method is None:
        tx.update(files, file_id, upload_method="tus")
    return file


def splitter_of(file: FileRow) -> Splitter:
    return Splitter(**file.splitter or {})


def move_past(tx: Transaction, file: FileRow, offset: int, has_init: bool = True) -> list[str]:
    """Note that all before the offset is in fragments or dropped, and return the unused blobs."""
    splitter = asdict(Splitter.at(offset, has_init))
    _advance(tx, file, received_bytes=offset, part_bytes=0, splitter=splitter, parse_error=None)
    return delete_parts(tx, file)


def add_part(
    tx: Transaction, file: FileRow, body: StoredBody, splitter: Splitter, **columns: Any
) -> None:
    check_fresh(tx.now_ms, body.written_at_ms)
    content = {"blob_key": body.blob_key, "byte_size": body.byte_size, "sha256": body.sha256}
    tx.insert(parts, [{"file_id": file.id, "start": file.received_bytes, **content}])
    _advance(
        tx,
        file,
        received_bytes=file.received_bytes + body.byte_size,
        part_bytes=file.part_bytes + body.byte_size,
        splitter=asdict(splitter),
        **columns,
    )


def _advance(tx: Transaction, file: FileRow, **columns: Any) -> None:
    stage = "uploading" if file.upload_method == "whole" else None
    tx.update(files, file.id, stage=stage, updated_at_ms=tx.now_ms, **columns)


def note_end_time(tx: Transaction, file: FileRow, ended_ms: int) -> None:
    """Note when a recording ended. At the seal, that dates a file that nothing else has."""
    clock = replace(WallClock.load(file.clock), ended_ms=ended_ms)
    tx.update(files, file.id, clock=clock.columns(0)["clock"])


def end_if_complete(tx: Transaction, file_id: str, total_bytes: int | None) -> FileRow:
    """End an upload in the commit of its last byte, so it never looks complete and stays open."""
    file = load_file(tx, file_id)
    if file.total_bytes != total_bytes:
        if file.total_bytes is not None:
            raise Refusal("offset_mismatch", f"The file's length is {file.total_bytes} bytes.")
        tx.update(files, file_id, total_bytes=total_bytes)
        file = load_file(tx, file_id)
    return end_upload(tx, file) if is_complete(file) else file


def end_upload(tx: Transaction, file: FileRow, *warnings: FileWarning) -> FileRow:
    """End an open file at what has arrived, by any method. The caller holds its lock."""
    noted = list(warnings)
    if file.total_bytes is not None and not is_complete(file):
        missing = f"Only {file.received_bytes} of its {file.total_bytes} bytes arrived."
        noted.append(("tail_dropped", missing, 1))
    elif file.init_key and (cause := _cause_of_tail(file)):
        message = f"The last {file.part_bytes} bytes are no whole fragment: {cause}"
        noted.append(("tail_dropped", message, 1))
    if file.upload_method == "live" and file.init_key and _cause_of_tail(file):
        move_past(tx, file, file.received_bytes)
    tx.update(files, file.id, warnings=with_warnings(file.warnings, noted))
    if file.init_key is None and not file.part_bytes:
        fail_file(tx, file.id, "no_media", "The upload ended with no audio or video in it.")
    elif file.init_key is None or (file.md5 and is_complete(file)):
        _hand_to_worker(tx, file)
    else:
        fragments.seal(tx, file.id)
    if (ended := load_file(tx, file.id)).status != "failed":
        record_file_event(tx, file.org_id, file.id, "sealed")
    return ended


def _cause_of_tail(file: FileRow) -> str | None:
    """Return why the parts after the last fragment are no proper end, if they are not."""
    if file.parse_error:
        return str(file.parse_error)
    is_proper = splitter_of(file).is_between_fragments(file.received_bytes)
    return None if is_proper or not file.part_bytes else "they end too soon."


def _hand_to_worker(tx: Transaction, file: FileRow) -> None:
    """Queue a file for a worker, to be converted or to have its MD5 checked."""
    queued = {"stage": "processing", "conversion_due_ms": tx.now_ms, "updated_at_ms": tx.now_ms}
    if file.upload_method == "live":  # it was being recorded until its last byte came
        note_end_time(tx, file, file.updated_at_ms)
    tx.update(files, file.id, needs_conversion=file.init_key is None, **queued)
    tx.wakes.add(CONVERSIONS_SIGNAL)
    emit_watermark(tx, file, status="processing")


def seal(tx: Transaction, file_id: str, fragment_count: int, *warnings: FileWarning) -> FileRow:
    """Seal a file at its sender's word, which names how many fragments should be stored."""
    file = check_usable(lock_file(tx, file_id))
    if file.upload_method is None and file.init_key is None:
        raise Refusal("init_required")
    if not file.needs_conversion:
        fragments.check_count(file, fragment_count)
    return end_upload(tx, file, *warnings) if is_open(file) else file
