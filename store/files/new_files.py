"""Making a file's record, by whichever way it comes in."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from fragline.resources import UploadMethod
from store.clock.times import time_of_day_ms
from store.database import Transaction
from store.database.schema import FileRow, StreamRow, file_labels, files, streams
from store.files.clock_clues import named_clues
from store.files.dating import save_clock
from store.files.model import inherited_hold_of, load_file, record_file_event
from store.files.quotas import Limits, admit_upload
from store.files.wall_clock import WallClock
from store.idempotency import earlier_resource
from store.ids import new_id

MAX_LABELS = 32

STREAM = select(streams).where(
    streams.c.org_id == bindparam("org_id"), streams.c.name == bindparam("name")
)
_LOCKED_STREAM = STREAM.with_for_update()
_FIRST_STAGES = {"whole": "created", "step": "processing", "clip": "processing"}
_OF_RECORDING = (
    *("org_id", "filename", "stream", "labels", "device", "uploader", "hold", "warnings"),
    *("clock", "recorded_at_ms", "recorded_until_ms", "filed_at_ms", "path", "sent_stream"),
    "request_id",
    *("upload_method", "stage", "total_bytes", "received_bytes", "part_bytes", "is_kept_whole"),
)


class OnCard(NamedTuple):
    """What its sender saw of it. That may differ when a request is repeated, as after a rename."""

    path: str | None = None
    camera: str | None = None
    kind: str | None = None
    timezone: str | None = None
    named_at: datetime | None = None
    modified_at_ms: int | None = None
    length_ms: int | None = None  # when it was last modified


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
    camera: str | None = None
    on_card: OnCard = OnCard()


def create_file(
    tx: Transaction, org_id: str, new: NewFile, idempotency_key: str | None
) -> tuple[FileRow, bool]:
    """Return the file, and whether it is new."""
    # A repeat is the same request from another key, or under other limits.
    file_id, request = new_id(), new._asdict() | dict.fromkeys(("uploader", "limits", "on_card"))
    earlier = earlier_resource(tx, org_id, "file", idempotency_key, request, file_id, new.device)
    if earlier:
        return load_file(tx, earlier), False
    return insert_file(tx, org_id, file_id, new), True


def insert_file(
    tx: Transaction,
    org_id: str,
    file_id: str,
    new: NewFile,
    clock: WallClock | None = None,
    **source: Any,
) -> FileRow:
    """`source` has the columns that say what it was made from. A `clock` replaces its own."""
    card = new.on_card
    row: dict[str, Any] = new._asdict() | {
        **_fresh(tx, file_id),
        "org_id": org_id,
        "stage": _FIRST_STAGES.get(new.upload_method or ""),
        **source,
        "warnings": [],
        "path": card.path,
        "camera": new.camera or card.camera,
    }
    del row["on_card"]
    if card.kind and len(labels := dict(new.labels or {})) < MAX_LABELS:
        row["labels"] = labels | {"kind": labels.get("kind", card.kind)}
    if new.stream is not None and "clip_id" not in source:
        lock_stream(tx, org_id, new.stream)
        tx.update(streams, org_id, new.stream, last_file_id=file_id)
    if limits := row.pop("limits"):
        admit_upload(tx, org_id, new.uploader, new.total_bytes, limits)
    clues = replace(named_clues(card.named_at, card.timezone), length_ms=card.length_ms)
    file = _insert(tx, row)
    save_clock(tx, file, clock or WallClock.of(new.recorded_at_ms, clues, card.modified_at_ms))
    if hold := inherited_hold_of(tx, file):
        tx.update(files, file_id, inherited_hold=hold)
    return _announced(tx, org_id, file_id)


def insert_sibling(tx: Transaction, first: FileRow, file_id: str, camera: str) -> None:
    """Make the file of another camera, which repeats all that is known of the recording."""
    row = _fresh(tx, file_id) | {name: getattr(first, name) for name in _OF_RECORDING}
    _insert(tx, row | {"first_camera_id": first.id, "camera": camera})
    _announced(tx, first.org_id, file_id)


def _fresh(tx: Transaction, file_id: str) -> dict[str, Any]:
    counts = ("byte_size", "fragment_count", "held_count", "late_count", "watermark_ms")
    times = dict.fromkeys(("created_at_ms", "updated_at_ms"), tx.now_ms)
    times["filed_at_ms"] = time_of_day_ms(tx.now_ms)
    return {"id": file_id, "status": "receiving", "tracks": [], **dict.fromkeys(counts, 0), **times}


def _insert(tx: Transaction, row: dict[str, Any]) -> FileRow:
    tx.insert(files, [row])
    insert_labels(tx, row["org_id"], row["id"], row["labels"])
    return load_file(tx, row["id"])


def _announced(tx: Transaction, org_id: str, file_id: str) -> FileRow:
    record_file_event(tx, org_id, file_id, "receiving")
    return load_file(tx, file_id)


def insert_labels(
    tx: Transaction, org_id: str, file_id: str, labels: Mapping[str, str] | None
) -> None:
    owner, pairs = {"org_id": org_id, "file_id": file_id}, (labels or {}).items()
    tx.insert(file_labels, [owner | {"name": name, "value": value} for name, value in pairs])


def lock_stream(tx: Transaction, org_id: str, name: str) -> StreamRow:
    """Lock a stream's row, and make it if need be. Lock it before any of its files."""
    identity = {"org_id": org_id, "name": name}
    if found := tx.first(StreamRow, _LOCKED_STREAM, **identity):
        return found
    flags = dict.fromkeys(("is_wanted", "is_continuing", "is_replaying"), False)
    tx.insert_missing(streams, [{**identity, **flags, "commit_count": 0}])
    return tx.one(StreamRow, _LOCKED_STREAM, **identity)
