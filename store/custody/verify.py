"""Rehashes stored media, straight from the store."""

import asyncio
import hashlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, NamedTuple

from store.blobs import Blobs, Extent, Item, file_id_of
from store.custody.inventory import NamedBlob, blobs_of, named_extents
from store.database import Database
from store.errors import BlobMissingError
from store.loops import run_all
from store.media.integrity import HASH_BYTES
from store.store import Store

BLOBS_AT_ONCE = 8


Harm = Literal["missing", "altered"]
Harmed = dict[Item, Harm]


class Problem(NamedTuple):
    file_id: str
    what: str
    problem: Harm
    blob_key: str


@dataclass
class Tally:
    """What has been gone over so far."""

    file_count: int = 0
    blob_count: int = 0
    byte_count: int = 0
    unhashed_count: int = 0  # of frames that are there, with no hash to hold them to
    mended_count: int = 0
    problems: list[Problem] = field(default_factory=list)

    def add(self, blob: NamedBlob, harmed: Harmed) -> None:
        self.blob_count += 1
        self.byte_count += blob.byte_size
        self.unhashed_count += sum(item.sha256 is None for item in blob.items)
        file_id = file_id_of(blob.key)
        self.problems += (Problem(file_id, it.name, harm, blob.key) for it, harm in harmed.items())


async def verify_files(
    store: Store,
    file_ids: AsyncIterator[str],
    tally: Tally,
    mend: Callable[[NamedBlob], Awaitable[object]] | None = None,
) -> None:
    """Count what is wrong with files' blobs, or what still is once `mend` has had each bad one."""

    async def verify(blob: NamedBlob) -> None:
        harmed = await harmed_in(store.blobs, blob)
        if mend and harmed:
            named = await store.database.read(named_extents, file_id_of(blob.key))
            if any(item.extent in named for item in harmed):  # and not deleted meanwhile
                await mend(blob)
                was_harmed, harmed = harmed, await harmed_in(store.blobs, blob)
                tally.mended_count += len(was_harmed.keys() - harmed.keys())
        await count_unless_gone(store.database, blob, harmed, tally)

    async for file_id in file_ids:
        await for_each(await store.database.read(blobs_of, file_id), verify)
        tally.file_count += 1


async def count_unless_gone(
    database: Database, blob: NamedBlob, harmed: Harmed, tally: Tally
) -> list[Extent]:
    """Count a blob, and return its items that a running server has since removed for a reason."""
    named = await database.read(named_extents, file_id_of(blob.key)) if harmed else set()
    gone = [item.extent for item in harmed if item.extent not in named]
    if len(gone) < len(blob.items):
        tally.add(blob, {item: harm for item, harm in harmed.items() if item.extent in named})
    return gone


async def for_each(
    blobs: Iterable[NamedBlob], work: Callable[[NamedBlob], Awaitable[None]]
) -> None:
    async def work_on_some() -> None:
        for blob in remaining:
            await work(blob)

    remaining = iter(blobs)
    await run_all(work_on_some() for _ in range(BLOBS_AT_ONCE))


async def harmed_in(blobs: Blobs, blob: NamedBlob, copy: IO[bytes] | None = None) -> Harmed:
    """Hash a blob's items and return those that are wrong. Its bytes are also written to `copy`."""
    blobs.forget([blob.key])
    hasher, size = _Hasher(blob, copy), blob.byte_size
    try:
        for at in range(0, size, HASH_BYTES):
            chunk = await blobs.read(blob.key, at, min(HASH_BYTES, size - at))
            await asyncio.to_thread(hasher.take, chunk)
    except BlobMissingError:
        if not await _has_byte(blobs, blob.key, 0):
            return dict.fromkeys(blob.items, "missing")
        async with blobs.local(blob.key) as path:
            await asyncio.to_thread(hasher.take_rest, path)
    is_longer = not blob.may_hold_more and await _has_byte(blobs, blob.key, size)
    return {item: "altered" for item in blob.items if is_longer or not hasher.has_matched(item)}


class _Hasher:
    """Hashes each extent of a blob, from its bytes in order."""

    def __init__(self, blob: NamedBlob, copy: IO[bytes] | None) -> None:
        self._ahead = deque(dict.fromkeys(item.extent for item in blob.items))
        self._copy = copy
        self._offset = 0
        self._begun: dict[Extent, hashlib._Hash] = {}
        self._digests: dict[Extent, str] = {}

    def take(self, chunk: bytes) -> None:
        start, end, view = self._offset, self._offset + len(chunk), memoryview(chunk)
        while self._ahead and self._ahead[0].offset <= end:
            self._begun[self._ahead.popleft()] = hashlib.sha256()
        for extent, sha256 in list(self._begun.items()):
            sha256.update(view[max(0, extent.offset - start) : extent.end - start])
            if extent.end <= end:
                self._digests[extent] = self._begun.pop(extent).hexdigest()
        self._offset = end
        if self._copy:
            self._copy.write(chunk)

    def take_rest(self, path: Path) -> None:
        """Take the end of a blob that is cut short."""
        with path.open("rb") as blob:
            blob.seek(self._offset)
            self.take(blob.read(HASH_BYTES))

    def has_matched(self, item: Item) -> bool:
        return item.extent in self._digests and item.sha256 in (None, self._digests[item.extent])


async def _has_byte(blobs: Blobs, key: str, offset: int) -> bool:
    try:
        await blobs.read(key, offset, 1)
    except BlobMissingError:
        return False
    return True
