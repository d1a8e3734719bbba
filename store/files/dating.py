"""Keeps a file's clock in its row, and what the files of a stream learn from each other's."""

import re
from dataclasses import replace
from itertools import dropwhile, pairwise
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select

from fragline.cards.layouts import GOPRO_CHAPTER
from fragline.spans import Span
from fragline.validation import MAX_SAFE_INTEGER
from store.database import Reader, Transaction, present
from store.database.schema import FileRow, card_recordings, cards, files, findings, runs
from store.files.wall_clock import WallClock

_FURTHEST_NEIGHBOUR_MS = 86_400_000
_MOST_BORROWERS = 2000  # in one transaction
_SAME_STAMP_MS = 2000
_STAMP_MS = 1000  # names and most fixes tell whole seconds
_MOST_CHAPTERS = 100
_CHAPTER = re.compile(rf"{GOPRO_CHAPTER}\.\w+", re.I)
_LOCKED_RUNS = (
    select(runs.c.id)
    .where(runs.c.file_id == bindparam("file_id"))
    .order_by(runs.c.id)
    .with_for_update(key_share=True)
)
_MOVE_FINDINGS = (
    findings.update()
    .where(findings.c.file_id == bindparam("of_file"))
    .where(findings.c.start_ms >= bindparam("from_ms"), findings.c.start_ms < bindparam("until_ms"))
    .values(at_ms=findings.c.start_ms + bindparam("offset_ms"))
)


class Unstored(NamedTuple):
    """A recording that is only on its card."""

    org_id: str
    stream: str | None
    camera: str | None
    id: str = ""


def clock_changes(tx: Transaction, file: FileRow, clock: WallClock, end_ms: int) -> dict[str, Any]:
    """Return what changes in a locked file's row, and pass its clock on to those that go by it."""
    if file.first_camera_id:  # which keeps the clock
        return _changed(tx, file, clock, end_ms, is_lender=False)
    if clock.has_new_clues:
        if clock.clues.camera_ms and not clock.clues.satellite_ms:
            borrow(tx, file, clock)
        clock.settle()
    changes = _changed(tx, file, clock, end_ms)
    if changes.get("shown_at_ms"):
        _lend(tx, file, clock)
    for sibling_id in file.sibling_ids or () if "clock" in changes else ():
        sibling = tx.one(FileRow, select(files).filter_by(id=sibling_id))
        if own := _changed(tx, sibling, clock, _end_ms_of(sibling), is_lender=False):
            tx.update(files, sibling_id, **own)
    return changes


def save_clock(tx: Transaction, file: FileRow, clock: WallClock) -> None:
    if changes := clock_changes(tx, file, clock, _end_ms_of(file)):
        tx.update(files, file.id, **changes)


def _end_ms_of(file: FileRow) -> int:
    return file.duration_ms or file.watermark_ms


def _changed(
    tx: Transaction, file: FileRow, clock: WallClock, end_ms: int, is_lender: bool = True
) -> dict[str, Any]:
    # Most are in an index, which SQLite writes again even for the same value.
    left_out, columns = () if is_lender else ("camera_ms", "shown_at_ms"), clock.columns(end_ms)
    changes = {n: v for n, v in columns.items() if getattr(file, n) != v and n not in left_out}
    if "clock" in changes:
        _move_findings(tx, file, clock)
    return changes


def lock_findings(tx: Transaction, file_id: str) -> bool:
    """Keep a locked file's runs from adding findings as it was. Return whether it has runs."""
    return bool(tx.values(str, _LOCKED_RUNS, file_id=file_id))


def _move_findings(tx: Transaction, file: FileRow, clock: WallClock) -> None:
    was = WallClock.load(file.clock)
    if (was.anchors, was.told_ms) == (clock.anchors, clock.told_ms):
        return
    moved = dropwhile(set(was.offsets_ms).__contains__, clock.offsets_ms)
    spans = [
        {"of_file": file.id, "from_ms": from_ms, "until_ms": until_ms, "offset_ms": offset_ms}
        for (from_ms, offset_ms), (until_ms, _) in pairwise([*moved, (MAX_SAFE_INTEGER, 0)])
    ]
    if lock_findings(tx, file.id):
        tx.execute_each(_MOVE_FINDINGS, spans)


def _alike(file: FileRow | Unstored, clock: WallClock) -> Select[*tuple[Any, ...]]:
    """Select its stream's files that are dated by the same kind of clock."""
    kind = {"has_local_time": clock.clues.local_ms is not None}
    return select(files).filter_by(org_id=file.org_id, stream=file.stream, **kind)


def _nearest_lenders(
    reader: Reader, file: FileRow | Unstored, clock: WallClock, **of_camera: str | None
) -> list[FileRow | None]:
    """Return the file with a satellite's time before this one, and the one after it."""
    own_ms, camera_ms = clock.clues.camera_ms or 0, files.c.camera_ms
    lenders = _alike(file, clock).filter_by(**of_camera).limit(1)
    lenders = lenders.where(files.c.shown_at_ms.is_not(None), files.c.id != file.id)
    before = lenders.where(camera_ms.between(own_ms - _FURTHEST_NEIGHBOUR_MS, own_ms))
    after = lenders.where(camera_ms.between(own_ms + 1, own_ms + _FURTHEST_NEIGHBOUR_MS))
    ordered = (before.order_by(camera_ms.desc()), after.order_by(camera_ms))
    return [reader.first(FileRow, query) for query in ordered]


def borrow(reader: Reader, file: FileRow | Unstored, clock: WallClock) -> None:
    """Give a clock what the nearest recording with a satellite's time showed of the camera's."""
    clock.clues.lender = clock.clues.lent_ms = None
    if file.stream is None or not any(nearest := _nearest_lenders(reader, file, clock)):
        return
    if any(each and each.camera != file.camera for each in nearest):
        nearest += _nearest_lenders(reader, file, clock, camera=file.camera)
    for lender in filter(None, nearest):
        clock.clues.borrow(
            present(lender.camera_ms), present(lender.shown_at_ms), lender.camera == file.camera
        )


def _lend(tx: Transaction, file: FileRow, clock: WallClock) -> None:
    """Date the neighbours that had no fix. One that is locked asks again when it is sealed."""
    own_ms, true_ms, camera_ms = clock.clues.camera_ms, clock.clues.satellite_ms, files.c.camera_ms
    if file.stream is None or not (own_ms and true_ms):
        return
    before, after = _nearest_lenders(tx, file, clock, camera=file.camera)
    first_ms = (before and before.camera_ms) or own_ms - _FURTHEST_NEIGHBOUR_MS
    last_ms = (after and after.camera_ms) or own_ms + _FURTHEST_NEIGHBOUR_MS
    unsure = _alike(file, clock).filter_by(shown_at_ms=None).where(files.c.id != file.id)
    unsure = unsure.limit(_MOST_BORROWERS // 2).with_for_update(key_share=True, skip_locked=True)
    for query in (
        unsure.where(camera_ms.between(first_ms, own_ms)).order_by(camera_ms.desc()),
        unsure.where(camera_ms.between(own_ms + 1, last_ms)).order_by(camera_ms),
    ):
        for other in tx.all(FileRow, query):
            its_clock = WallClock.load(other.clock)
            if its_clock.clues.borrow(own_ms, true_ms, other.camera == file.camera):
                its_clock.settle()
                save_clock(tx, other, its_clock)
    nearer = (
        (first_ms + own_ms) // 2 if before else first_ms,
        (own_ms + last_ms) // 2 if after else last_ms,
    )
    _lend_to_cards(tx, file, clock, nearer)


def _lend_to_cards(tx: Transaction, file: FileRow, clock: WallClock, camera_span: Span) -> None:
    """Correct the recordings on the file's card, in that span of the camera's clock."""
    listed = select(cards.c.id, cards.c.cameras).filter_by(org_id=file.org_id, stream=file.stream)
    found = tx.all(tuple[str, list[str | None]], listed)
    if not (ids := [id_ for id_, cameras in found if file.camera in cameras]):
        return
    own, row = replace(clock.clues, lender=None), card_recordings.c
    own.borrow(present(own.camera_ms), present(own.satellite_ms), True)
    start_ms = (row.own_start_ms if own.is_lent_drift else row.camera_ms) + own.lent_ms
    wrong = card_recordings.update().where(
        row.card_id.in_(ids),
        row.camera_ms.between(*camera_span),
        row.has_local_time == (own.local_ms is not None),
        func.abs(row.start_ms - start_ms) > _STAMP_MS,
    )
    tx.execute(wrong.values(start_ms=start_ms, end_ms=start_ms + row.end_ms - row.start_ms))


def place_chapters(tx: Transaction, file: FileRow) -> None:
    """Put a GoPro's chapters one after another, if they all have the first one's creation time."""
    named, stamp_ms = _CHAPTER.fullmatch(file.filename), WallClock.load(file.clock).clues.header_ms
    if not (named and stamp_ms) or file.first_camera_id:
        return
    near = files.c.camera_ms.between(
        stamp_ms - _FURTHEST_NEIGHBOUR_MS, stamp_ms + _FURTHEST_NEIGHBOUR_MS
    )
    query = select(files).filter_by(org_id=file.org_id, stream=file.stream).where(near)
    query = query.where(files.c.filename.like(f"____{named['number']}.%")).limit(_MOST_CHAPTERS)
    chapters = {}
    for other in tx.all(FileRow, query.with_for_update(key_share=True, skip_locked=True)):
        clock, its_name = WallClock.load(other.clock), _CHAPTER.fullmatch(other.filename)
        if its_name and abs((clock.clues.header_ms or 0) - stamp_ms) <= _SAME_STAMP_MS:
            chapters[int(its_name["chapter"] or 0)] = other, clock
    elapsed_ms, number = 0, min(1, *chapters, 1)
    while len(chapters) > 1 and number in chapters:
        chapter, clock = chapters[number]
        clock.clues.chapter_ms = elapsed_ms
        save_clock(tx, chapter, clock)
        elapsed_ms, number = (
            elapsed_ms + (chapter.duration_ms or clock.clues.length_ms or 0),
            number + 1,
        )
