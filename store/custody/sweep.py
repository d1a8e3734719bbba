"""Removes blobs that no row names: those of refused, repeated or interrupted writes.

Only blobs over a day old go, and a blob over an hour old may not gain a row, so the two never race.
"""

import asyncio
import logging

from store.blobs import Blobs, ListedBlob
from store.custody.inventory import named_keys
from store.database import Database, Reader
from store.files.model import find_file
from store.ids import made_at_ms

log = logging.getLogger(__name__)

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


async def sweep_blobs(database: Database, blobs: Blobs) -> int:
    """Remove old blobs that no row names, and return how many there were."""
    removed, cutoff_ms = 0, database.clock() - DAY_MS
    async for file_id, listed in blobs.by_file():
        old = {blob.key for blob in listed if _written_at_ms(blob) < cutoff_ms}
        unnamed = await database.read(_unnamed, file_id, old) if old else []
        await blobs.delete(unnamed)
        removed += len(unnamed)
    return removed


async def sweep_daily(database: Database, blobs: Blobs) -> None:
    await asyncio.sleep(60)  # after a restart, uploads and runs come first
    while True:
        if removed := await sweep_blobs(database, blobs):
            log.info("Removed %d blobs that no row names", removed)
        await asyncio.sleep(DAY_MS / 1000)


def _written_at_ms(blob: ListedBlob) -> int:
    """Return the steady time in a blob's key. The listing's clock may have been wrong."""
    return made_at_ms(blob.key.rpartition("/")[2]) or blob.written_at_ms


def _unnamed(reader: Reader, file_id: str, keys: set[str]) -> list[str]:
    # A file's record outlives its deletion. Blobs with no record belong to another database, or to
    # one newer than this backup, and are not ours to remove.
    if find_file(reader, file_id) is None:
        return []
    return sorted(keys - named_keys(reader, file_id))
