"""Removes bytes that no row names: those of refused, repeated or interrupted writes.

Only blobs over a day old are touched. A pack grows for an hour at most, and bytes over an hour old
may not gain a row, so the two never race.
"""

import asyncio
import logging
from collections.abc import Iterator
from pathlib import PurePath

from fragline.validation import MAX_SAFE_INTEGER
from store.blobs import Blobs, Extent, ListedBlob, is_pack
from store.custody.inventory import NamedBlob, blobs_of, named_bytes
from store.database import Database, Reader
from store.files.model import find_file
from store.ids import made_at_ms

log = logging.getLogger(__name__)

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS

_SLACK_BYTES = 256 << 10


async def sweep_blobs(database: Database, blobs: Blobs) -> int:
    """Remove old blobs that no row names, and return how many there were."""
    removed, cutoff_ms = 0, database.clock() - DAY_MS
    async for file_id, listed in blobs.by_file():
        old = [blob for blob in listed if _written_at_ms(blob) < cutoff_ms]
        unnamed, gaps = await database.read(_litter, file_id, old) if old else ([], [])
        await blobs.delete(unnamed)
        await blobs.discard(gaps)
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
    return made_at_ms(PurePath(blob.key).stem) or blob.written_at_ms


def _litter(reader: Reader, file_id: str, old: list[ListedBlob]) -> tuple[list[str], list[Extent]]:
    """Return the blobs that no row names, and the gaps in packs that have much to give back."""
    # A file's record outlives its deletion. Blobs with no record belong to another database, or to
    # one newer than this backup, and are not ours to remove.
    if find_file(reader, file_id) is None:
        return [], []
    named = named_bytes(reader, file_id)
    wasteful = {
        key
        for key, _, used_bytes in old
        if is_pack(key) and key in named and used_bytes > named[key] + _SLACK_BYTES
    }
    packs = [blob for blob in blobs_of(reader, file_id) if blob.key in wasteful] if wasteful else []
    unnamed = sorted(blob.key for blob in old if blob.key not in named)
    return unnamed, [gap for pack in packs for gap in _gaps_in(pack)]


def _gaps_in(pack: NamedBlob) -> Iterator[Extent]:
    end = 0
    for extent in (*(item.extent for item in pack.items), Extent(pack.key, MAX_SAFE_INTEGER, 0)):
        if extent.offset > end:
            yield Extent(pack.key, end, extent.offset - end)
        end = max(end, extent.end)
