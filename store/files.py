"""File records: making, finding, failing and emptying them."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from fragline.errors import Refusal
from fragline.timeline import Timeline
from store import tables
from store.database import Reader, Record, Transaction
from store.idempotency import earlier_resource
from store.ids import new_id
from store.paging import Page, PageRequest, read_page
from store.tables import files, fragments, frames, runs, steps, tasks

_FILE = select(files).where(files.c.id == bindparam("id"))
_LOCKED_FILE = _FILE.with_for_update(key_share=True)


def create_file(
    tx: Transaction, org_id: str, filename: str, idempotency_key: str | None
) -> tuple[Record, bool]:
    """The file, and whether it is new."""
    file_id, request = new_id(), {"filename": filename}
    if earlier := earlier_resource(tx, org_id, "file", idempotency_key, request, file_id):
        return load_file(tx, earlier), False
    row = {
        "id": file_id,
        "org_id": org_id,
        "filename": filename,
        "status": "receiving",
        "tracks": [],
        "warnings": [],
        "created_at_ms": tx.now_ms,
        "updated_at_ms": tx.now_ms,
    }
    counts = ("byte_size", "fragment_count", "held_count", "late_count", "watermark_ms")
    tx.insert(files, [row | dict.fromkeys(counts, 0)])
    return load_file(tx, file_id), True


def find_file(reader: Reader, file_id: str) -> Record | None:
    return reader.first(_FILE, id=file_id)


def load_file(reader: Reader, file_id: str) -> Record:
    return reader.one(_FILE, id=file_id)


def lock_file(tx: Transaction, file_id: str) -> Record:
    return tx.one(_LOCKED_FILE, id=file_id)


def get_file(reader: Reader, org_id: str, file_id: str) -> Record:
    file = find_file(reader, file_id)
    if file is None or file.org_id != org_id:
        raise Refusal("file_not_found")
    return file


def check_usable(file: Record) -> Record:
    if file.status in ("failed", "deleted"):
        raise Refusal(f"file_{file.status}")
    return file


def list_files(reader: Reader, org_id: str, page: PageRequest, status: str | None) -> Page:
    query = select(files).filter_by(org_id=org_id)
    return read_page(reader, query.filter_by(status=status) if status else query, files.c.id, page)


def list_fragments(
    reader: Reader, org_id: str, file_id: str, page: PageRequest
) -> tuple[Record, Page]:
    """Only those that are acknowledged: the sender must keep any that are just held."""
    file = get_file(reader, org_id, file_id)
    query = select(fragments).where(
        fragments.c.file_id == file_id, fragments.c.number.between(0, file.fragment_count - 1)
    )
    return file, read_page(reader, query, fragments.c.number, page, ascending=True)


def with_warnings(
    warnings: Sequence[dict[str, Any]], added: Iterable[tuple[str, str, int]]
) -> list[dict[str, Any]]:
    """One entry a code, with the latest message."""
    by_code = {warning["code"]: warning for warning in warnings}
    for code, message, count in added:
        earlier = by_code[code]["count"] if code in by_code else 0
        by_code[code] = {"code": code, "message": message, "count": earlier + count}
    return list(by_code.values())


def announce(
    tx: Transaction,
    file: Record,
    timeline: Timeline | None = None,
    added_fragments: int = 0,
    boundaries_ms: Sequence[int] = (),
    status: str | None = None,
) -> None:
    """Emit a `watermarks` event. `file` is the row as it was before the change."""
    if timeline is None and file.timeline:
        timeline = Timeline.load(file.timeline)
    tx.emit(
        "watermarks",
        file.id,
        org_id=file.org_id,
        status=status or file.status,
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


def fail_file(tx: Transaction, file_id: str, code: str, message: str) -> None:
    """The scheduler then fails its open runs."""
    file = lock_file(tx, file_id)
    if file.status not in ("failed", "deleted"):
        error = {"code": code, "message": message}
        tx.update(files, file_id, status="failed", error=error, updated_at_ms=tx.now_ms)
        announce(tx, file, status="failed")


def empty_file(tx: Transaction, file: Record) -> None:
    """Remove every row that holds media or was made from it. The record stays."""
    its_steps = select(steps.c.id).join(runs).where(runs.c.file_id == file.id)
    tx.execute(frames.delete().where(frames.c.step_id.in_(its_steps)))
    tx.execute(tasks.delete().where(tasks.c.step_id.in_(its_steps)))
    for table in (
        tables.fragments,
        tables.segments,
        tables.boundaries,
        tables.late_spans,
        tables.windows,
        tables.window_shapes,
    ):
        tx.execute(table.delete().where(table.c.file_id == file.id))
    emptied = {"timeline": None, "init_key": None, "init_sha256": None, "held_count": 0}
    tx.update(files, file.id, status="deleted", updated_at_ms=tx.now_ms, **emptied)
    announce(tx, file, status="deleted")
