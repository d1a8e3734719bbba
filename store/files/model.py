"""A file's record: loading and locking it, and changing its status."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import bindparam, func, select, text

from fragline.bitstream.video import SYNTAXES
from fragline.errors import Refusal
from fragline.resources import FileStatus, FileWarning
from fragline.timeline import Timeline
from store.clock.times import iso_time
from store.database import Reader, Transaction, present
from store.database.base import IDS
from store.database.schema import (
    AWAITS_SETTINGS,
    FileRow,
    boundaries,
    clip_links,
    clips,
    files,
)
from store.files.erasure import erase_record
from store.monitoring.notes import note_file
from store.states import FILE, FileState
from store.webhooks.model import Notice, notify, where_and_when

CONVERSIONS_SIGNAL = "conversions"
CLIPS_SIGNAL = "clips"
# Neither a clip's part nor an excerpt, which only repeat what a camera recorded.
IS_RECORDING = files.c.clip_id.is_(None) & files.c.request_id.is_(None)

_LONGEST_WARNING = 4000
_FILE = select(files).where(files.c.id == bindparam("id"))
_FILES = select(files).where(files.c.id.in_(IDS))
_FREE_FILES = _FILES.with_for_update(key_share=True, skip_locked=True)
_LOCKED_FILE = _FILE.with_for_update(key_share=True)
_LAST_BOUNDARY_MS = select(func.max(boundaries.c.time_ms)).where(
    boundaries.c.file_id == bindparam("file_id"), boundaries.c.time_ms <= bindparam("by_ms")
)
_BEFORE = (
    select(files.c.id)
    .where(files.c.org_id == bindparam("org_id"), files.c.stream == bindparam("stream"))
    .where(files.c.filed_at_ms <= bindparam("filed_at_ms"), IS_RECORDING)
    .where((files.c.filed_at_ms < bindparam("filed_at_ms")) | (files.c.id < bindparam("id")))
    .order_by(files.c.filed_at_ms.desc(), files.c.id.desc())
    .limit(1)
)
_PREVIOUS = {
    False: _BEFORE.where(files.c.camera == bindparam("camera")),
    True: _BEFORE.where(files.c.camera.is_(None)),
}
_AWAITING_SETTINGS = (
    select(files)
    .filter_by(org_id=bindparam("org_id"), stream=bindparam("stream"))
    .where(text(AWAITS_SETTINGS))
    .order_by(files.c.id)
    .with_for_update(key_share=True)
)
_OF_CLIPS = (
    select(files)
    .join(clip_links, clip_links.c.clip_id == files.c.clip_id)
    .where(clip_links.c.source_id == bindparam("id"), files.c.clip_id.is_not(None))
    .order_by(files.c.id)
)
_WAKE_CLIPS = (
    clips.update()
    .filter_by(org_id=bindparam("of_org"), stream=bindparam("of_stream"))
    .where(clips.c.due_ms.is_not(None), clips.c.status + "" == "waiting_for_device")
)


def find_file(reader: Reader, file_id: str) -> FileRow | None:
    return reader.first(FileRow, _FILE, id=file_id)


def load_file(reader: Reader, file_id: str) -> FileRow:
    return reader.one(FileRow, _FILE, id=file_id)


def load_files(reader: Reader, file_ids: Collection[str]) -> dict[str, FileRow]:
    """Return files by their ids."""
    return {file.id: file for file in reader.all_among(FileRow, _FILES, file_ids)}


def lock_file(tx: Transaction, file_id: str) -> FileRow:
    return tx.one(FileRow, _LOCKED_FILE, id=file_id)


def lock_free_files(tx: Transaction, file_ids: Collection[str]) -> dict[str, FileRow]:
    """Lock and return the files that nobody else has locked, so that none holds up the others."""
    return {file.id: file for file in tx.all_among(FileRow, _FREE_FILES, file_ids)}


def get_file(reader: Reader, org_id: str, file_id: str) -> FileRow:
    file = find_file(reader, file_id)
    if file is None or file.org_id != org_id:
        raise Refusal("file_not_found")
    return file


def timeline_of(file: FileRow) -> Timeline:
    """Return the timeline of a file that has its init."""
    return Timeline.load(present(file.timeline))


def boundary_by_ms(reader: Reader, file_id: str, by_ms: int) -> int:
    """Return the last time, up to that one, at which a window may end."""
    return int(reader.value(_LAST_BOUNDARY_MS, file_id=file_id, by_ms=by_ms) or 0)


def is_made(file: FileRow) -> bool:
    """Return whether the server wrote it, as a render or as a clip's part."""
    return bool(file.source_file_id or file.clip_id)


def made_from(reader: Reader, file_id: str) -> Sequence[FileRow]:
    return reader.all(FileRow, select(files).filter_by(source_file_id=file_id).order_by(files.c.id))


def clipped_from(reader: Reader, file_id: str) -> Sequence[FileRow]:
    """Return all parts of the clips that have any of a file."""
    return reader.all(FileRow, _OF_CLIPS, id=file_id)


def sources_of(reader: Reader, file: FileRow) -> list[FileRow]:
    """Return the files that one was made from: a render's source, or those of a part's clip."""
    linked = select(clip_links.c.source_id).filter_by(clip_id=file.clip_id)
    ids = reader.values(str, linked) if file.clip_id else filter(None, [file.source_file_id])
    return [load_file(reader, each) for each in sorted(ids)]


def first_camera_of(reader: Reader, file: FileRow) -> FileRow:
    """Return the file that holds a recording's bytes and telemetry."""
    return load_file(reader, file.first_camera_id) if file.first_camera_id else file


def recording_ids(file: FileRow) -> list[str]:
    return [file.id, *(file.sibling_ids or ())]


def lock_recording(tx: Transaction, file_id: str) -> list[FileRow]:
    """Lock and return the files of a recording's cameras, in order."""
    first = lock_file(tx, load_file(tx, file_id).first_camera_id or file_id)
    return [first, *(lock_file(tx, each) for each in first.sibling_ids or ())]


def lock_family(tx: Transaction, file_id: str, with_clips: bool = True) -> list[FileRow]:
    """Lock and return the files of a recording, and then all that was made from them."""
    family = lock_recording(tx, file_id)
    for each in family:  # which grows. No file can be made from one that is locked.
        made = [*made_from(tx, each.id), *(clipped_from(tx, each.id) if with_clips else ())]
        known = {file.id for file in family}  # a clip may have several cameras of the recording
        family += [lock_file(tx, file.id) for file in made if file.id not in known]
    return family


def inherited_hold_of(reader: Reader, file: FileRow) -> dict[str, Any] | None:
    return next(filter(None, map(hold_on, sources_of(reader, file))), None)


def hold_on(file: FileRow) -> dict[str, Any] | None:
    """Return the file's own hold, or else the nearest on a file that it was made from."""
    return file.hold | {"file_id": file.id} if file.hold else file.inherited_hold


def check_usable(file: FileRow) -> FileRow:
    if file.status in ("failed", "deleted"):
        raise Refusal(f"file_{file.status}")
    return file


def check_ready(file: FileRow) -> FileRow:
    if check_usable(file).status != "ready":
        raise Refusal("file_not_ready")
    return file


def check_not_deleted(file: FileRow) -> FileRow:
    if file.status == "deleted":
        raise Refusal("file_deleted")
    return file


def shown_status(file: FileRow) -> FileStatus:
    """Return a file's status as users see it."""
    # To the other roles a file is `receiving` until it has all its fragments, however it comes.
    return file.stage if file.status == "receiving" and file.stage else file.status


def previous_ids(reader: Reader, rows: Sequence[FileRow]) -> dict[str, str | None]:
    """Return, by id, the file that the same camera of the same stream recorded before each."""
    return {
        file.id: reader.value(
            _PREVIOUS[file.camera is None],
            **{name: getattr(file, name) for name in ("org_id", "stream", "filed_at_ms", "id")},
            **({} if file.camera is None else {"camera": file.camera}),
        )
        for file in rows
        if file.stream is not None and not (file.clip_id or file.request_id)
    }


def with_warnings(
    warnings: Sequence[FileWarning], added: Iterable[tuple[str, str, int]]
) -> list[FileWarning]:
    """Add warnings: one for each code, with the latest message. Some name each track or format."""
    by_code = {warning["code"]: warning for warning in warnings}
    for code, message, count in added:
        earlier = by_code[code]["count"] if code in by_code else 0
        is_new = earlier and message not in by_code[code]["message"]
        if earlier and code == "telemetry_unreadable" and not is_new:
            message = by_code[code]["message"]
        elif earlier and code in ("track_dropped", "track_reencoded", "telemetry_unreadable"):
            message = f"{by_code[code]['message']} {message}"[:_LONGEST_WARNING]
        by_code[code] = {"code": code, "message": message, "count": earlier + count}
    return list(by_code.values())


def add_warnings(tx: Transaction, file_id: str, added: Sequence[tuple[str, str, int]]) -> None:
    if added:
        tx.update(files, file_id, warnings=with_warnings(lock_file(tx, file_id).warnings, added))


def emit_watermark(
    tx: Transaction,
    file: FileRow,
    timeline: Timeline | None = None,
    added_fragments: int = 0,
    boundaries_ms: Sequence[int] = (),
    status: str | None = None,
) -> None:
    """Emit a `watermarks` event. `file` is the row as it was before the change."""
    if timeline is None and file.timeline:
        timeline = timeline_of(file)
    tx.emit(
        "watermarks",
        file.id,
        org_id=file.org_id,
        status=status or shown_status(file),
        first_fragment=file.fragment_count,
        next_fragment=file.fragment_count + added_fragments,
        watermark_ms=timeline.watermark_ms if timeline else 0,
        boundaries_ms=boundaries_ms,
        track_marks=_track_marks(timeline) if timeline else [],
        sealed=bool(timeline and timeline.is_sealed),
    )


def _track_marks(timeline: Timeline) -> list[dict[str, Any]]:
    return [
        {"track_id": track.id, "mark_ms": timeline.mark_ms(track), "stalled": track.is_stalled}
        for track in timeline.tracks.values()
        if track.is_media
    ]


def record_file_event(
    tx: Transaction, org_id: str, file_id: str, what: str, code: str | None = None
) -> None:
    """Tell webhooks and the operator, once the change is made."""

    def data() -> dict[str, Any]:
        file = load_file(tx, file_id)
        names = ("filename", "duration_ms", "warnings", "error")
        about = {name: getattr(file, name) for name in names} | where_and_when(file)
        return {
            "at": iso_time(tx.now_ms),
            "file_id": file_id,
            "status": shown_status(file),
            "previous_file_id": previous_ids(tx, [file]).get(file_id),
            **about,
        }

    notify(tx, org_id, [Notice(f"file.{what}", file_id, data)])
    tx.on_commit.append(partial(note_file, file_id, what, code))


def change_status(tx: Transaction, file: FileRow, status: FileState, **columns: Any) -> None:
    """Move a locked file to another status. Every such change is made here."""
    columns |= {"status": FILE.check(file.status, status), "updated_at_ms": tx.now_ms}
    tx.update(files, file.id, **columns)


def mark_ready(tx: Transaction, file: FileRow) -> None:
    change_status(tx, file, "ready")
    tx.emit("windows", file.id, org_id=file.org_id, status="ready", shape=None, windows=[])
    record_file_event(tx, file.org_id, file.id, "ready")
    if file.stream is not None and may_lend_settings(file):
        _wake_unfinished(tx, file.org_id, file.stream)
    wake_clips(tx, file.org_id, file.stream)


def wake_clips(tx: Transaction, org_id: str, stream: str | None) -> None:
    """Have a stream's waiting clips planned again."""
    if stream and tx.execute(_WAKE_CLIPS, of_org=org_id, of_stream=stream, due_ms=tx.now_ms):
        tx.wakes.add(CLIPS_SIGNAL)


def may_lend_settings(file: FileRow) -> bool:
    """Return whether an unfinished MP4 of its stream may be rebuilt with its codec settings."""
    is_rebuilt = any(warning["code"] == "index_rebuilt" for warning in file.warnings)
    has_picture = any(track["codec"] in SYNTAXES for track in file.tracks)
    return has_picture and not (is_rebuilt or is_made(file) or file.first_camera_id)


def _wake_unfinished(tx: Transaction, org_id: str, stream: str) -> None:
    # One that a worker has in hand is tried again by that worker, which finds the flag gone.
    for file in tx.all(FileRow, _AWAITING_SETTINGS, org_id=org_id, stream=stream):
        due_ms = file.conversion_due_ms or tx.now_ms
        tx.update(files, file.id, awaits_settings=False, conversion_due_ms=due_ms)
        tx.wakes.add(CONVERSIONS_SIGNAL)


def fail_file(tx: Transaction, file_id: str, code: str, message: str) -> None:
    """Fail a file. The scheduler then fails its open runs."""
    file = lock_file(tx, file_id)
    if file.status not in ("failed", "deleted"):
        error = {"code": code, "message": message}
        change_status(tx, file, "failed", error=error, conversion_due_ms=None)
        emit_watermark(tx, file, status="failed")
        record_file_event(tx, file.org_id, file_id, "failed", code)
        wake_clips(tx, file.org_id, file.stream)


def empty_file(tx: Transaction, file: FileRow) -> None:
    """Mark a locked file as deleted. Its record stays, and a purge removes the rest."""
    if hold_on(file):
        raise Refusal("file_held")
    erase_record(tx, file)
    change_status(tx, file, "deleted", purge_due_ms=tx.now_ms)
    emit_watermark(tx, file, status="deleted")
    tx.on_commit.append(partial(note_file, file.id, "deleted"))
