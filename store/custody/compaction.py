"""Compacts SQLite's file some time after a deletion.

`secure_delete` zeroes a row where it lies. But when SQLite evens out neighbouring pages, it leaves
copies of the rows that it moved in their unused space. No query finds those, and only writing the
file anew clears them. That stops all writes, so it is done seldom, for many deletions at once.
"""

import asyncio

from sqlalchemy import select

from store.database import Reader, Transaction
from store.database.schema import StreamRow, facts, files, streams
from store.database.sqlite.database import SqliteDatabase
from store.installation import recall, remember
from store.streams import is_connected

LOOK_S = 10.0

_DELETED_AT = "uncompacted_since_ms"
_LEAST_DELAY_MS = 60_000
_BYTES_PER_DELAY_MS = 100  # at 100 MB/s, writes then wait for a thousandth of the time
_BRIEF_BYTES = 256 << 20  # a live push outlasts the compaction of so many


def is_due(byte_size: int, since_deletion_ms: int, is_any_live: bool) -> bool:
    has_waited = since_deletion_ms >= max(_LEAST_DELAY_MS, byte_size // _BYTES_PER_DELAY_MS)
    return has_waited and (byte_size <= _BRIEF_BYTES or not is_any_live)


def note_deletion(tx: Transaction) -> None:
    remember(tx, _DELETED_AT, str(tx.now_ms))


async def compact_for_ever(database: SqliteDatabase) -> None:
    while True:
        await compact_if_due(database)
        await asyncio.sleep(LOOK_S)


async def compact_if_due(database: SqliteDatabase) -> None:
    if (noted := await database.read(recall, _DELETED_AT)) is None:
        return
    began_ms, byte_size = database.clock(), database.byte_size
    is_any_live = await database.read(_is_any_live, began_ms)
    # It needs room for a copy and for the log of that copy.
    if is_due(byte_size, began_ms - int(noted), is_any_live) and database.room.fits(2 * byte_size):
        await database.compact()
        await database.write(_note_compacted, began_ms)


def _is_any_live(reader: Reader, now_ms: int) -> bool:
    held = reader.all(StreamRow, select(streams).where(streams.c.connection.is_not(None)))
    return any(is_connected(stream, now_ms) for stream in held)


def _note_compacted(tx: Transaction, began_ms: int) -> None:
    """Leave the next one due if a file was deleted, or still being purged, since this one began."""
    since = files.c.updated_at_ms >= began_ms - _LEAST_DELAY_MS
    tx.execute(facts.delete().filter_by(name=_DELETED_AT))
    if tx.exists(select(files.c.id).where(files.c.purge_due_ms.is_not(None), since).limit(1)):
        note_deletion(tx)
