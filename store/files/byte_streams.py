"""The transactions of an upload that arrives as plain bytes: by tus, whole, or as a live push.

Offsets count the sender's bytes. `received_bytes` of them are durable: first those that have become
fragments, then the last `part_bytes` as parts.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fragline.errors import Refusal
from fragline.mp4.splitter import Splitter
from store.blobs.base import Extent, check_fresh
from store.database import Reader, Transaction, present, schema
from store.database.schema import MOOV_INDEX, FileRow, FragmentRow, files, parts
from store.files import fragments
from store.files.fragments import FileWarning, StoredBody
from store.files.model import (
    CONVERSIONS_SIGNAL,
    add_warnings,
    check_usable,
    emit_watermark,
    fail_file,
    load_file,
    lock_file,
    lock_recording,
    record_file_event,
    recording_ids,
)
from store.files.parts import delete_parts
from store.files.wall_clock import WallClock

MAX_FILE_BYTES = 256 << 30

_COUNTS = ("received_bytes", "part_bytes")
_SHOWN_BY_SIBLINGS = ("stage", "updated_at_ms", *_COUNTS)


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


def is_indexed(file: FileRow) -> bool:
    """Return whether all samples and telemetry of a file that is kept whole have been found."""
    state = file.indexing or {}
    is_searched = "scan" not in state or state["scan"]["size"] == file.part_bytes
    return bool(state.get("is_done") and is_searched)


def check_open(file: FileRow) -> FileRow:
    if not is_open(check_usable(file)):
        raise Refusal("file_sealed", "The file is sealed and takes no more bytes.")
    return file


def check_resumable(file: FileRow) -> None:
    """Refuse a file that cannot take plain bytes. One made for fragments can while it has none."""
    _check_is_first_camera(file)
    is_untouched = file.upload_method is None and file.init_key is None
    if not is_untouched and file.upload_method not in ("tus", "whole"):
        raise fragments.other_method(file)


def _check_is_first_camera(file: FileRow) -> None:
    if file.first_camera_id:
        message = f"This camera's bytes come with the recording's file, {file.first_camera_id}."
        raise Refusal("upload_method_conflict", message)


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


def move_past(tx: Transaction, file: FileRow, offset: int, has_init: bool = True) -> list[Extent]:
    """Note that all before the offset is in fragments or dropped, and return the unused bytes."""
    splitter = asdict(Splitter.at(offset, has_init))
    _advance(tx, file, received_bytes=offset, part_bytes=0, splitter=splitter, parse_error=None)
    return delete_parts(tx, file)


def add_part(
    tx: Transaction,
    file: FileRow,
    body: StoredBody,
    splitter: Splitter,
    is_kept_whole: bool,
    parse_error: str | None,
) -> None:
    check_fresh(tx.now_ms, body.written_at_ms)
    verdicts = {"is_kept_whole": is_kept_whole or file.is_kept_whole, "parse_error": parse_error}
    _add_part(tx, file, body, splitter=asdict(splitter), **verdicts)


def _add_part(tx: Transaction, file: FileRow, body: StoredBody, **more: Any) -> None:
    tx.insert(parts, [{"file_id": file.id, "start": file.received_bytes, **body.columns}])
    more |= {name: getattr(file, name) + body.byte_size for name in _COUNTS}
    _advance(tx, file, **more)


def _advance(tx: Transaction, file: FileRow, **columns: Any) -> None:
    stage = "uploading" if file.upload_method == "whole" else None
    columns |= {"stage": stage, "updated_at_ms": tx.now_ms}
    tx.update(files, file.id, **columns)
    for sibling_id in file.sibling_ids or ():
        tx.update(files, sibling_id, **{name: columns[name] for name in _SHOWN_BY_SIBLINGS})


def keep_index(tx: Transaction, file: FileRow, body: StoredBody, offset: int | None) -> None:
    """Keep an ordinary MP4's `moov` apart from its content, in which it lies at that offset."""
    fragments.insert_fragment(tx, file, MOOV_INDEX, body, offset)
    tx.update(files, file.id, index_offset=offset, index_bytes=body.byte_size, is_kept_whole=True)


def store_index(tx: Transaction, file_id: str, body: StoredBody, offset: int) -> bool:
    """Take a `moov` that is sent ahead of its place, and return whether its blob is used."""
    file = lock_at(tx, file_id, lock_file(tx, file_id).received_bytes)
    if stored := stored_index(tx, file):
        same_place = stored.sha256 if stored.file_offset == offset else ""
        return not fragments.is_repeat(same_place, body.sha256, "the index")
    if offset < file.received_bytes:
        return False  # it has come in its place, or is coming
    if file.init_key:
        raise Refusal("fragment_conflict", "The file has an index already.")
    check_room(offset + body.byte_size, file.total_bytes)
    keep_index(tx, file, body, offset)
    return True


def stored_index(reader: Reader, file: FileRow) -> FragmentRow | None:
    return fragments.stored_fragment(reader, file, MOOV_INDEX) if file.index_bytes else None


def put_index_in_place(tx: Transaction, file: FileRow) -> None:
    """Make an index that was sent ahead the next part, so that it is sent and stored once."""
    index = present(stored_index(tx, file))
    check_room(file.received_bytes + index.byte_size, file.total_bytes)
    tx.execute(schema.fragments.delete().filter_by(file_id=file.id, number=MOOV_INDEX))
    extent = Extent(index.blob_key, index.blob_offset, index.byte_size)
    _add_part(
        tx, file, StoredBody(extent, index.sha256, tx.now_ms), index_offset=None, index_bytes=0
    )


def begin_tail(tx: Transaction, file_id: str, fragment_count: int) -> FileRow:
    """Let a file that came as fragments go on by tus, with bytes that are no whole fragment."""
    file = check_open(lock_file(tx, file_id))
    if file.upload_method is None:
        fragments.check_place(file, 0)
        fragments.check_count(file, fragment_count)
        fragments.forget_held(tx, file_id)
        tx.update(files, file_id, upload_method="tus")
        move_past(tx, file, file.byte_size)
    check_resumable(file := load_file(tx, file_id))
    return file


def note_end_time(tx: Transaction, file: FileRow, ended_ms: int) -> None:
    """Note when a recording ended. At the seal, that dates a file that nothing else has."""
    clock = WallClock.load(file.clock)
    clock.note_end(ended_ms)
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
    warn(tx, file, noted)
    has_work_left = file.init_key is None or (file.is_kept_whole and not is_indexed(file))
    if file.init_key is None and not file.part_bytes:
        fail_file(tx, file.id, "no_media", "The upload ended with no audio or video in it.")
    elif has_work_left or (file.md5 and is_complete(file)):
        _hand_to_worker(tx, file)
    else:
        seal_recording(tx, file.id)
    for file_id in recording_ids(file):
        if load_file(tx, file_id).status != "failed":
            record_file_event(tx, file.org_id, file_id, "sealed")
    return load_file(tx, file.id)


def warn(tx: Transaction, file: FileRow, warnings: Sequence[FileWarning]) -> None:
    """Add warnings to each file of a recording, whose first file the caller has locked."""
    for file_id in recording_ids(file):
        add_warnings(tx, file_id, warnings)


def seal_recording(tx: Transaction, file_id: str) -> None:
    """Seal each camera's file. They began together, whichever ends last."""
    first, *others = lock_recording(tx, file_id)
    fragments.seal(tx, first.id)
    for other in others:
        tx.update(files, other.id, total_bytes=first.total_bytes)
        fragments.seal(tx, other.id)


def _cause_of_tail(file: FileRow) -> str | None:
    """Return why the parts after the last fragment are no proper end, if they are not."""
    if file.is_kept_whole:
        return None
    if file.parse_error:
        return str(file.parse_error)
    is_proper = splitter_of(file).is_between_fragments(file.received_bytes)
    return None if is_proper or not file.part_bytes else "they end too soon."


def _hand_to_worker(tx: Transaction, file: FileRow) -> None:
    """Queue a file for a worker, to have its last samples found or its MD5 checked."""
    queued = {"stage": "processing", "conversion_due_ms": tx.now_ms, "updated_at_ms": tx.now_ms}
    if file.upload_method == "live":  # it was being recorded until its last byte came
        note_end_time(tx, file, file.updated_at_ms)
    tx.update(files, file.id, is_kept_whole=file.is_kept_whole or not file.init_key, **queued)
    tx.wakes.add(CONVERSIONS_SIGNAL)
    for each in lock_recording(tx, file.id):
        tx.update(files, each.id, stage="processing")
        emit_watermark(tx, each, status="processing")


def seal(tx: Transaction, file_id: str, fragment_count: int, *warnings: FileWarning) -> FileRow:
    """Seal a file at its sender's word, which names how many fragments should be stored."""
    _check_is_first_camera(file := check_usable(lock_file(tx, file_id)))
    if file.upload_method is None and file.init_key is None:
        raise Refusal("init_required")
    if not file.is_kept_whole:
        fragments.check_count(file, fragment_count)
    return end_upload(tx, file, *warnings) if is_open(file) else file
