"""Corrections of where and when a file was recorded. Each is in the audit log."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import func, select

from fragline.cards.names import weight_of
from fragline.errors import Refusal
from store.access import audit
from store.access.audit import Actor
from store.clock.times import iso_time_of_day_or_none
from store.database import Transaction
from store.database.schema import FileRow, file_labels, files, streams
from store.files.byte_streams import is_open
from store.files.dating import save_clock
from store.files.model import check_not_deleted, get_file, load_file, lock_recording
from store.files.new_files import MAX_LABELS, insert_labels, lock_stream
from store.files.wall_clock import WallClock
from store.findings.index import refile


def edit_file(
    tx: Transaction, org_id: str, file_id: str, wanted: Mapping[str, Any], actor: Actor
) -> FileRow:
    """Set any of `recorded_at_ms`, `stream`, `camera` and `labels`.

    All but `camera` are the recording's, and so change for its other cameras too.
    """
    seen = get_file(tx, org_id, file_id)
    names = {name for name in (seen.stream, wanted.get("stream")) if name and "stream" in wanted}
    locked = {name: lock_stream(tx, org_id, name) for name in sorted(names)}
    recording, file = lock_recording(tx, file_id), check_not_deleted(load_file(tx, file_id))
    if file.source_file_id and wanted.keys() - {"labels"}:
        message = (
            "A file that a step made has no time, stream or camera, as they would give it away."
        )
        raise Refusal("invalid_request", message)
    if file.clip_id and wanted.keys() - {"labels"}:
        message = (
            "A clip's part has the clip's time and stream. Correct its sources, and clip again."
        )
        raise Refusal("invalid_request", message)
    is_moved = wanted.get("stream", file.stream) != file.stream
    if is_moved and is_open(file) and file.upload_method == "live":
        raise Refusal("upload_method_conflict", "A live file stays in its stream until it ends.")
    for each in recording:
        own = {
            name: value for name, value in wanted.items() if name != "camera" or each.id == file_id
        }
        _change(tx, each, own, actor)
    for name in locked if is_moved else ():
        newest = select(func.max(files.c.id)).filter_by(org_id=org_id, stream=name)
        tx.update(
            streams,
            org_id,
            name,
            last_file_id=tx.value(newest.filter_by(first_camera_id=None, clip_id=None)),
        )
        if locked[name].file_id == recording[0].id:
            tx.update(streams, org_id, name, file_id=None, run_id=None)
    first = load_file(tx, recording[0].id)
    clock = WallClock.load(first.clock)
    if "recorded_at_ms" in wanted:
        clock.edit(wanted["recorded_at_ms"])
    clock.is_unsettled = is_moved or "camera" in wanted  # it has other neighbours
    save_clock(tx, first, clock)
    return load_file(tx, file_id)


def note_path(
    tx: Transaction, org_id: str, file_id: str, path: str, kind: str, actor: Actor
) -> FileRow:
    """Hear that a recording is elsewhere on its card too. That counts only if it says more."""
    for each in lock_recording(tx, get_file(tx, org_id, file_id).id):
        labels = check_not_deleted(each).labels or {}
        is_free = "kind" not in labels and len(labels) < MAX_LABELS
        if is_free or -1 < weight_of(labels.get("kind")) < weight_of(kind):
            _change(tx, each, {"path": path, "labels": labels | {"kind": kind}}, actor)
    return load_file(tx, file_id)


def _change(tx: Transaction, file: FileRow, wanted: Mapping[str, Any], actor: Actor) -> None:
    changes = {name: value for name, value in wanted.items() if getattr(file, name) != value}
    if not changes:
        return
    before = _shown({name: getattr(file, name) for name in changes})
    audit.record(
        tx, file.org_id, actor, "file.edited", file.id, before=before, after=_shown(changes)
    )
    if "labels" in changes:
        for name, value in (file.labels or {}).items():
            label = {"org_id": file.org_id, "name": name, "value": value, "file_id": file.id}
            tx.execute(file_labels.delete().filter_by(**label))
        insert_labels(tx, file.org_id, file.id, changes["labels"])
        changes["kept_until_ms"] = 0  # another rule of retention may fit it now
    if "stream" in changes:
        changes["sent_stream"] = file.sent_stream or file.stream
    if columns := {name: value for name, value in changes.items() if name != "recorded_at_ms"}:
        tx.update(files, file.id, **columns)
    if changes.keys() & {"stream", "camera"}:
        refile(tx, load_file(tx, file.id))


def _shown(columns: Mapping[str, Any]) -> dict[str, Any]:
    shown = dict(columns)
    if "recorded_at_ms" in shown:
        shown["recorded_at"] = iso_time_of_day_or_none(shown.pop("recorded_at_ms"))
    return shown
