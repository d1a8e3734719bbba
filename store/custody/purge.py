"""Removes the bytes and rows of deleted files, however often that is interrupted.

A deletion commits with `purge_due_ms`, which moves on only once a purge has done everything. A
write that was under way may land later, and its process may die before it takes the blob back. So a
file is purged again after a minute and after an hour, and from then on the sweep looks.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from store.blobs import file_id_of
from store.custody.compaction import note_deletion
from store.database import Database, Reader, Transaction
from store.database.schema import FileRow, deliveries, files, set_aside_events, streams
from store.database.sqlite.database import SqliteDatabase
from store.errors import StoreUnavailableError
from store.files.erasure import ERASED, erase_some
from store.files.model import lock_file
from store.store import Store

AGAIN_AFTER_MS = (60_000, 3_600_000)
FILES_AT_ONCE = 100
LOOK_S = 1.0

_IDS_PER_READ = 500
_DUE = (
    select(files)
    .where(files.c.purge_due_ms <= bindparam("now_ms"))
    .order_by(files.c.purge_due_ms)
    .limit(FILES_AT_ONCE)
)


class _Mentions(NamedTuple):
    """Rows that no index finds by file."""

    delivery_ids: list[str]
    set_aside_ids: list[str]


def next_purge_ms(deleted_at_ms: int, began_ms: int) -> int | None:
    """Return when a file is next purged, after a purge that began at `began_ms`."""
    times_ms = (deleted_at_ms + after_ms for after_ms in AGAIN_AFTER_MS)
    return next((time_ms for time_ms in times_ms if time_ms > began_ms), None)


async def purge(store: Store, deleted: Sequence[FileRow]) -> None:
    """Remove deleted files' blobs and rows. One that will not go holds up no other."""
    database, began_ms, failure = store.database, store.database.clock(), None
    emptied = []
    for file in deleted:
        try:
            await store.blobs.delete_file(file.id)
            emptied.append(file)
        except StoreUnavailableError as error:
            failure = error
    if fresh := [file for file in deleted if _is_first_purge(file)]:
        await erase_traces(database, fresh)
    await database.write(_note_purged, emptied, began_ms)
    if failure:
        raise failure


async def erase_traces(database: Database, deleted: Sequence[FileRow]) -> None:
    """Remove the rows of deleted files, and the mentions of them in other rows."""
    for file in deleted:
        await _erase_rows(database, file)
    mentions = await database.read(_find_mentions, [file.id for file in deleted])
    await database.write(_erase_mentions, mentions)
    if isinstance(database, SqliteDatabase):
        await database.write(note_deletion)
        await database.empty_log()


async def purge_due(store: Store) -> int:
    """Purge the files that are due, and return how many there were."""
    now_ms = store.database.clock()
    if due := await store.database.read_inline(Reader.all, FileRow, _DUE, now_ms=now_ms):
        await purge(store, due)
    return len(due)


async def purge_for_ever(store: Store) -> None:
    while True:
        if await purge_due(store) < FILES_AT_ONCE:
            await asyncio.sleep(LOOK_S)


async def drop_copies_for_ever(store: Store) -> None:
    """Drop this process's copies of deleted media, which no other process can reach."""
    while True:
        keys = store.blobs.copied_keys()
        file_ids = sorted(set(map(file_id_of, keys)))
        for first in range(0, len(file_ids), _IDS_PER_READ):
            some = file_ids[first : first + _IDS_PER_READ]
            if deleted := await store.database.read_inline(_deleted_among, some):
                store.blobs.forget({key for key in keys if file_id_of(key) in deleted})
        await asyncio.sleep(LOOK_S)


def _is_first_purge(file: FileRow) -> bool:
    return file.purge_due_ms is not None and file.purge_due_ms <= file.updated_at_ms


def _deleted_among(reader: Reader, file_ids: Sequence[str]) -> set[str]:
    query = select(files.c.id, files.c.status).where(files.c.id.in_(file_ids))
    return {id_ for id_, status in reader.all(tuple[str, str], query) if status == "deleted"}


def _find_mentions(reader: Reader, file_ids: Sequence[str]) -> _Mentions:
    """Find mentions of the files in a read, as going through whole tables would hold up writes."""
    # What a receiver answered may quote the body that it was sent.
    answered = select(deliveries.c.id).where(
        deliveries.c.file_id.in_(file_ids), deliveries.c.error != ERASED
    )
    names = [file_id.encode() for file_id in file_ids]
    set_aside = reader.connection.execute(select(*set_aside_events.c["id", "payload"]))
    naming = [row.id for row in set_aside if any(name in row.payload for name in names)]
    return _Mentions(reader.values(str, answered), naming)


def _erase_mentions(tx: Transaction, mentions: _Mentions) -> None:
    for delivery_id in mentions.delivery_ids:
        tx.update(deliveries, delivery_id, error=ERASED)
    for event_id in mentions.set_aside_ids:
        tx.execute(set_aside_events.delete().filter_by(id=event_id))


async def _erase_rows(database: Database, file: FileRow) -> None:
    while await database.write(_erase_some, file):
        pass


def _erase_some(tx: Transaction, file: FileRow) -> bool:
    if file.stream is not None:  # which a deletion cannot lock, as it comes before the file
        its_stream = {"org_id": file.org_id, "name": file.stream, "file_id": file.id}
        tx.execute(streams.update().filter_by(**its_stream).values(cut=None))
    lock_file(tx, file.id)
    return erase_some(tx, file.id)


def _note_purged(tx: Transaction, purged: Sequence[FileRow], began_ms: int) -> None:
    for file in sorted(purged, key=lambda file: file.id):
        tx.update(files, file.id, purge_due_ms=next_purge_ms(file.updated_at_ms, began_ms))
