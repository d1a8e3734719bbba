"""Making a file's record, by whichever way it comes in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from fragline.resources import UploadMethod
from store.database import Transaction
from store.database.schema import FileRow, StreamRow, file_labels, files, streams
from store.files.model import hold_on, load_file, record_file_event
from store.files.quotas import Limits, admit_upload
from store.files.wall_clock import WallClock
from store.idempotency import earlier_resource
from store.ids import new_id

STREAM = select(streams).where(
    streams.c.org_id == bindparam("org_id"), streams.c.name == bindparam("name")
)
_LOCKED_STREAM = STREAM.with_for_update()
_FIRST_STAGES = {"whole": "created", "step": "processing"}
_OF_RECORDING = (
    *("org_id", "filename", "stream", "labels", "device", "uploader", "hold", "warnings"),
    *("clock", "recorded_at_ms", "recorded_until_ms"),
    *("upload_method", "stage", "total_bytes", "received_bytes", "part_bytes", "is_kept_whole"),
)


class NewFile(NamedTuple):
    filename: str
    stream: str | None = None
    labels: Mapping[str, str] | None = None
    recorded_at_ms: int | None = None
    device: str | None = None
    upload_method: UploadMethod | None = None  # None for fragments
    total_bytes: int | None = None
    md5: str | None = None
    tus_metadata: str | None = None
    uploader: str = ""  # the name of its key
    limits: Limits | None = None  # unless it is made whatever the usage


def create_file(
    tx: Transaction, org_id: str, new: NewFile, idempotency_key: str | None
) -> tuple[FileRow, bool]:
    """Return the file, and whether it is new."""
    # A repeat is the same request from another key, or under other limits.
    file_id, request = new_id(), new._asdict() | {"uploader": None, "limits": None}
    earlier = earlier_resource(tx, org_id, "file", idempotency_key, request, file_id, new.device)
    if earlier:
        return load_file(tx, earlier), False
    return insert_file(tx, org_id, file_id, new), True


def insert_file(tx: Transaction, org_id: str, file_id: str, new: NewFile, **source: str) -> FileRow:
    row: dict[str, Any] = new._asdict() | {
        **_fresh(tx, file_id),
        "org_id": org_id,
        "stage": _FIRST_STAGES.get(new.upload_method or ""),
        **source,
        "warnings": [],
        **WallClock.of(new.recorded_at_ms).columns(0),
    }
    if new.stream is not None:
        row["previous_file_id"] = lock_stream(tx, org_id, new.stream).last_file_id
        tx.update(streams, org_id, new.stream, last_file_id=file_id)
    if "source_file_id" in source:
        row["inherited_hold"] = hold_on(load_file(tx, source["source_file_id"]))
    if limits := row.pop("limits"):
        admit_upload(tx, org_id, new.uploader, new.total_bytes, limits)
    return _insert(tx, row)


def insert_sibling(tx: Transaction, first: FileRow, file_id: str, previous_id: str | None) -> None:
    """Make the file of another camera, which repeats all that is known of the recording."""
    row = {name: getattr(first, name) for name in _OF_RECORDING} | _fresh(tx, file_id)
    _insert(tx, row | {"first_camera_id": first.id, "previous_file_id": previous_id})


def _fresh(tx: Transaction, file_id: str) -> dict[str, Any]:
    counts = ("byte_size", "fragment_count", "held_count", "late_count", "watermark_ms")
    times = dict.fromkeys(("created_at_ms", "updated_at_ms"), tx.now_ms)
    return {"id": file_id, "status": "receiving", "tracks": [], **dict.fromkeys(counts, 0), **times}


def _insert(tx: Transaction, row: dict[str, Any]) -> FileRow:
    tx.insert(files, [row])
    owner, labels = {"org_id": row["org_id"], "file_id": row["id"]}, row["labels"] or {}
    tx.insert(file_labels, [owner | {"name": name, "value": labels[name]} for name in labels])
    record_file_event(tx, row["org_id"], row["id"], "receiving")
    return load_file(tx, row["id"])


def lock_stream(tx: Transaction, org_id: str, name: str) -> StreamRow:
    """Lock a stream's row, and make it if need be. Lock it before any of its files."""
    identity = {"org_id": org_id, "name": name}
    if found := tx.first(StreamRow, _LOCKED_STREAM, **identity):
        return found
    flags = dict.fromkeys(("is_wanted", "is_continuing", "is_replaying"), False)
    tx.insert_missing(streams, [{**identity, **flags, "commit_count": 0}])
    return tx.one(StreamRow, _LOCKED_STREAM, **identity)
