"""Consumes `watermarks`, stores the windows that they complete, and publishes `windows`."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from sqlalchemy import bindparam, func, select, text

from fragline.definitions import WindowShape
from store.database import Database, Reader, Transaction, runs_on_loop, select_as
from store.database.base import IDS
from store.database.schema import FileRow, WindowShapeRow, boundaries, files, window_shapes, windows
from store.errors import StoreUnavailableError
from store.files.model import fail_file, lock_file, lock_free_files, mark_ready
from store.loops import keep_running, reconcile
from store.monitoring.log_fields import about
from store.store import Store
from windower.rule import Window, cut_windows

log = logging.getLogger(__name__)

WINDOWS_PER_TRANSACTION = 500
_BOUNDARIES_PER_READ = 5000

_LAST_BOUNDARY_MS = (
    select(func.max(boundaries.c.time_ms))
    .where(boundaries.c.file_id == files.c.id)
    .scalar_subquery()
)
_DUE_SHAPES = (
    select(window_shapes)
    .join(files)
    .where(
        text("is_complete IS false"),  # word for word as in the index, or SQLite will not use it
        files.c.status.in_(("processing", "ready"))
        | (
            (files.c.status == "receiving")
            & (window_shapes.c.cut_ms + window_shapes.c.window_ms <= _LAST_BOUNDARY_MS)
        ),
    )
)
_DUE_SHAPES_AMONG = _DUE_SHAPES.where(window_shapes.c.file_id.in_(IDS))
_SEALED = select(files.c.id).where(files.c.status == "processing")
_FILES_BEHIND = _DUE_SHAPES.with_only_columns(window_shapes.c.file_id).union(_SEALED)
_BEHIND_AMONG = _DUE_SHAPES_AMONG.with_only_columns(window_shapes.c.file_id).union_all(
    select(files.c.id).where(files.c.id.in_(IDS), files.c.status + "" == "processing")
)
_BOUNDARIES = (
    select(boundaries.c.time_ms)
    .where(
        boundaries.c.file_id == bindparam("file_id"), boundaries.c.time_ms >= bindparam("from_ms")
    )
    .order_by(boundaries.c.time_ms)
    .limit(_BOUNDARIES_PER_READ)
)
_WINDOW = select_as(Window, windows).where(
    *(column == bindparam(column.name) for column in windows.primary_key)
)


async def consume(store: Store) -> None:
    go_on = partial(handle_file, store.database)
    await keep_running("The windower", lambda: store.consume("windower", advance_files, go_on))


async def catch_up(store: Store) -> None:
    """Find and do the work of events that were lost."""
    find_ids = partial(store.database.read, Reader.values, str, _FILES_BEHIND)
    await reconcile(find_ids, store.handler(advance_files, partial(handle_file, store.database)))


async def handle_file(database: Database, file_id: str) -> None:
    try:
        while await database.write(advance_file, file_id):
            pass
    except StoreUnavailableError:
        raise
    except Exception:
        log.exception("Cannot cut the windows of a file", extra=about(file_id=file_id))
        message = "Its windows could not be cut. Fragline has logged the cause."
        await database.write(fail_file, file_id, "internal_error", message)


@runs_on_loop
def advance_file(tx: Transaction, file_id: str) -> bool:
    """Wait for a file's lock, and do as `advance_files` does."""
    lock_file(tx, file_id)
    return advance_files(tx, [file_id])[0]


@runs_on_loop
def advance_files(tx: Transaction, file_ids: Sequence[str]) -> list[bool]:
    """Cut some of the windows that are due, and say of each file whether there may be more."""
    # Most fragments complete no window, and then the file's lock is left to its upload.
    behind = {file_id for (file_id,) in tx.all_among(tuple[str], _BEHIND_AMONG, file_ids)}
    locked, room = lock_free_files(tx, behind), WINDOWS_PER_TRANSACTION
    left = behind - locked.keys()
    with tx.gathering():
        for shape in tx.all_among(WindowShapeRow, _DUE_SHAPES_AMONG, locked):
            room -= room and _cut(tx, locked[shape.file_id], shape, room)
            if room == 0:
                left.add(shape.file_id)
    for file in locked.values():
        if file.status == "processing" and file.id not in left:
            mark_ready(tx, file)
    return [file_id in left for file_id in file_ids]


def _cut(tx: Transaction, file: FileRow, stored: WindowShapeRow, room: int) -> int:
    shape = WindowShape(stored.window_ms, stored.overlap_ms)
    owner = {"file_id": file.id, **shape._asdict()}
    previous = tx.first(Window, _WINDOW, **owner, number=stored.window_count - 1)
    boundaries_ms = _boundaries(tx, file.id, previous.start_ms if previous else 0)
    cut = list(islice(cut_windows(shape, previous, boundaries_ms, file.duration_ms), room))
    is_complete = file.duration_ms is not None and len(cut) < room
    tx.insert(windows, [owner | window._asdict() for window in cut])
    tx.update(
        window_shapes,
        file.id,
        *shape,
        window_count=stored.window_count + len(cut),
        cut_ms=cut[-1].end_ms if cut else stored.cut_ms,
        is_complete=is_complete,
    )
    tx.emit(
        "windows",
        file.id,
        org_id=file.org_id,
        status=file.status,
        shape=shape._asdict() | {"complete": is_complete},
        windows=[_published(window) for window in cut],
    )
    return len(cut)


def _published(window: Window) -> dict[str, int]:
    number, start_ms, core_start_ms, end_ms = window
    overlap_ms = core_start_ms - start_ms
    return {"index": number, "start_ms": start_ms, "end_ms": end_ms, "overlap_ms": overlap_ms}


def _boundaries(reader: Reader, file_id: str, from_ms: int) -> Iterator[int]:
    while True:
        times_ms = reader.values(int, _BOUNDARIES, file_id=file_id, from_ms=from_ms)
        yield from times_ms
        if len(times_ms) < _BOUNDARIES_PER_READ:
            return
        from_ms = times_ms[-1] + 1
