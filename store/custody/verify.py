"""Rehashes stored media, straight from the store."""

import asyncio
import hashlib
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, NamedTuple

from store.blobs import Blobs, file_id_of
from store.custody.inventory import NamedBlob, blobs_of, is_named
from store.errors import BlobMissingError
from store.loops import run_all
from store.media.integrity import HASH_BYTES
from store.store import Store

BLOBS_AT_ONCE = 8


class Problem(NamedTuple):
    file_id: str
    what: str
    problem: Literal["missing", "altered"]
    blob_key: str


@dataclass
class Tally:
    """What has been gone over so far."""

    file_count: int = 0
    blob_count: int = 0
    byte_count: int = 0
    unhashed_count: int = 0  # of frames that are there, with no hash to hold them to
    problems: list[Problem] = field(default_factory=list)

    def add(self, blob: NamedBlob, problems: Iterable[Problem]) -> None:
        self.blob_count += 1
        self.byte_count += blob.byte_size
        self.unhashed_count += sum(item.sha256 is None for item in blob.items)
        self.problems += problems


async def verify_files(store: Store, file_ids: AsyncIterator[str], tally: Tally) -> None:
    async def verify(blob: NamedBlob) -> None:
        problems = await problems_of(store.blobs, blob)
        # Beside a running server, a blob may have gone for a good reason since its row was read.
        if not problems or await store.database.read(is_named, blob.key):
            tally.add(blob, problems)

    async for file_id in file_ids:
        await for_each(await store.database.read(blobs_of, file_id), verify)
        tally.file_count += 1


async def for_each(
    blobs: Iterable[NamedBlob], work: Callable[[NamedBlob], Awaitable[None]]
) -> None:
    async def work_on_some() -> None:
        for blob in remaining:
            await work(blob)

    remaining = iter(blobs)
    await run_all(work_on_some() for _ in range(BLOBS_AT_ONCE))


async def problems_of(
    blobs: Blobs, blob: NamedBlob, copy: IO[bytes] | None = None
) -> list[Problem]:
    """Hash a blob and return what is wrong with it. Its bytes are also written to `copy`."""
    hashes = {item.extent: hashlib.sha256() for item in blob.items}

    def take(chunk: bytes, at: int) -> None:
        for (_, offset, size), sha256 in hashes.items():
            sha256.update(memoryview(chunk)[max(0, offset - at) : max(0, offset + size - at)])
        if copy:
            copy.write(chunk)

    blobs.forget([blob.key])
    size, file_id = blob.byte_size, file_id_of(blob.key)
    try:
        for at in range(0, size, HASH_BYTES):
            chunk = await blobs.read(blob.key, at, min(HASH_BYTES, size - at))
            await asyncio.to_thread(take, chunk, at)
    except BlobMissingError:
        is_cut = await _has_byte(blobs, blob.key, 0)
        if is_cut and copy:
            async with blobs.local(blob.key) as path:
                await asyncio.to_thread(_copy_rest, path, copy)
        problem: Literal["missing", "altered"] = "altered" if is_cut else "missing"
        return [Problem(file_id, item.name, problem, blob.key) for item in blob.items]
    is_longer = not blob.may_hold_more and await _has_byte(blobs, blob.key, size)
    return [
        Problem(file_id, item.name, "altered", blob.key)
        for item in blob.items
        if is_longer or item.sha256 not in (None, hashes[item.extent].hexdigest())
    ]


def _copy_rest(path: Path, copy: IO[bytes]) -> None:
    with path.open("rb") as blob:
        blob.seek(copy.tell())
        shutil.copyfileobj(blob, copy)


async def _has_byte(blobs: Blobs, key: str, offset: int) -> bool:
    try:
        await blobs.read(key, offset, 1)
    except BlobMissingError:
        return False
    return True
