"""Stored bytes are held to the SHA-256 that they came with, before anything is given them.

A blob is hashed whole when this process first reads it. That pass also notes a CRC of each block,
so a later read of a few bytes costs only its blocks, and still notices any change.
"""

import asyncio
import hashlib
import logging
import time
import zlib
from array import array
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache
from sqlalchemy import bindparam, select

from fragline.errors import Refusal
from store.blobs import Blobs, file_id_of
from store.database import Database, Reader
from store.database.schema import (
    INIT_INDEX,
    FragmentRow,
    FrameRow,
    PartRow,
    fragments,
    parts,
)
from store.errors import BlobMissingError, StoreUnavailableError

log = logging.getLogger(__name__)

BLOCK_BYTES = 16 << 10
HASH_BYTES = 2 << 20  # at once, a whole number of blocks
TRUSTED_S = 60.0  # a file that looks the same is hashed again after this, as a disk can rot

_REMEMBERED_BYTES = 8 << 20
_ENTRY_BYTES = 1024
_FILE_TIME_TICK_NS = 20_000_000  # two changes this close may leave a file the same times

_FRAGMENTS = select(fragments).where(fragments.c.file_id == bindparam("file_id"))
_FRAGMENT_BY_NUMBER = _FRAGMENTS.where(fragments.c.number == bindparam("number"))
_FRAGMENT_BY_KEY = _FRAGMENTS.where(fragments.c.blob_key == bindparam("key"))
_PART_BY_KEY = select(parts).where(
    parts.c.file_id == bindparam("file_id"), parts.c.blob_key == bindparam("key")
)


class MediaDamagedError(Refusal):
    def __init__(self, name: str, blob_key: str) -> None:
        what = f"The stored bytes of {name} of file {file_id_of(blob_key)} were altered."
        super().__init__("media_damaged", f"{what} Restore {blob_key} from a backup.")


def name_of(row: FragmentRow | PartRow) -> str:
    """Return a fragment's or a part's name, for a message."""
    if isinstance(row, PartRow):
        return f"the part at byte {row.start}"
    return "the init" if row.number == INIT_INDEX else f"fragment {row.number}"


def frame_name(frame: FrameRow) -> str:
    return f"the frame at {frame.t_ms} ms of step {frame.step_id}"


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(slots=True)
class _Known:
    name: str
    byte_size: int
    sha256: str
    crcs: "array[int] | None" = None  # of each block, once the whole has matched
    stamp: tuple[int, ...] = ()  # of the file on this machine that last matched
    stamped_s: float = 0
    hashing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def memory_bytes(self) -> int:
        return _ENTRY_BYTES + 4 * (self.byte_size // BLOCK_BYTES)


class VerifiedBlobs:
    """Reads fragments, inits, parts and frames, or raises `MediaDamagedError`.

    What fails is read once more without this process's copies, which may be all that is wrong.
    """

    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs
        self._known = LRUCache[str, _Known](_REMEMBERED_BYTES, lambda known: known.memory_bytes)

    def expect(self, row: FragmentRow | PartRow) -> None:
        """Take a fragment's or a part's row that is at hand, which spares the search for it."""
        self._remember(row)

    async def read(self, key: str, offset: int, size: int, number: int | None = None) -> bytes:
        """Return verified bytes of a blob. `number` is the fragment's, if the caller knows it."""
        known, span = await self._look_up(key, number), range(offset, offset + size)
        if span.stop > known.byte_size:
            raise BlobMissingError(f"The stored blob {key} ends before byte {span.stop}.")
        for _ in range(2):
            read = self._read_whole if known.crcs is None else self._read_blocks
            if (data := await read(key, known, span)) is not None:
                return data
            self._blobs.forget([key])
        raise _damaged(known.name, key)

    @asynccontextmanager
    async def local(self, key: str, number: int | None = None) -> AsyncIterator[Path]:
        known = await self._look_up(key, number)
        for _ in range(2):
            async with self._blobs.local(key) as path:
                if await _file_matches(path, known):
                    yield path
                    return
                self._blobs.forget([key])
        raise _damaged(known.name, key)

    async def frame(self, frame: FrameRow) -> bytes:
        for _ in range(2):
            jpeg = await self._blobs.read(frame.blob_key, frame.blob_offset, frame.byte_size)
            if frame.sha256 in (None, await asyncio.to_thread(sha256_of, jpeg)):
                return jpeg
            self._blobs.forget([frame.blob_key])
        raise _damaged(frame_name(frame), frame.blob_key)

    async def _read_whole(self, key: str, known: _Known, span: range) -> bytes | None:
        sha256, crcs, wanted = hashlib.sha256(), array("I"), []

        def take(chunk: bytes) -> None:
            sha256.update(chunk)
            crcs.extend(_crcs_of(chunk))

        for at in range(0, known.byte_size, HASH_BYTES):
            chunk = await self._blobs.read(key, at, min(HASH_BYTES, known.byte_size - at))
            await asyncio.to_thread(take, chunk)
            wanted.append(chunk[max(0, span.start - at) : max(0, span.stop - at)])
        if sha256.hexdigest() != known.sha256:
            return None
        known.crcs = crcs
        return b"".join(wanted)

    async def _read_blocks(self, key: str, known: _Known, span: range) -> bytes | None:
        assert known.crcs is not None
        first, end = span.start // BLOCK_BYTES, -(-span.stop // BLOCK_BYTES)
        start, stop = first * BLOCK_BYTES, min(end * BLOCK_BYTES, known.byte_size)
        data = await self._blobs.read(key, start, stop - start)
        is_small = end - first <= 2  # a hop to a thread would cost the loop more than these do
        crcs = _crcs_of(data) if is_small else await asyncio.to_thread(_crcs_of, data)
        is_same = crcs == known.crcs[first:end]
        return data[span.start - start : span.stop - start] if is_same else None

    async def _look_up(self, key: str, number: int | None) -> _Known:
        if known := self._known.get(key):
            return known
        read = self._database.read if number is None else self._database.read_inline
        return self._remember(await read(_row_of, key, number))

    def _remember(self, row: FragmentRow | PartRow) -> _Known:
        if (known := self._known.get(row.blob_key)) is None:
            known = self._known[row.blob_key] = _Known(name_of(row), row.byte_size, row.sha256)
        return known


def _damaged(name: str, key: str) -> MediaDamagedError:
    error = MediaDamagedError(name, key)
    log.error("%s", error.message)
    return error


def _row_of(reader: Reader, key: str, number: int | None) -> FragmentRow | PartRow:
    place = {"file_id": file_id_of(key), "key": key}
    if number is None:
        row = reader.first(FragmentRow, _FRAGMENT_BY_KEY, **place) or reader.first(
            PartRow, _PART_BY_KEY, **place
        )
    else:
        row = reader.first(FragmentRow, _FRAGMENT_BY_NUMBER, **place, number=number)
    if row is None or row.blob_key != key:
        raise BlobMissingError("The file was changed or deleted while it was being read.")
    return row


def _crcs_of(data: bytes) -> "array[int]":
    view, starts = memoryview(data), range(0, len(data), BLOCK_BYTES)
    return array("I", (zlib.crc32(view[start : start + BLOCK_BYTES]) for start in starts))


async def _file_matches(path: Path, known: _Known) -> bool:
    # Many windows may read one large blob, so a file that has not changed is not read again.
    try:
        async with known.hashing:  # neighbouring windows come to a blob together
            is_recent = time.monotonic() - known.stamped_s < TRUSTED_S
            # On the loop: the file was read lately, and a hop to a thread costs far more.
            if known.stamp and is_recent and _stamp_of(path) == known.stamp:
                return True
            return await asyncio.to_thread(_hash_matches, path, known)
    except FileNotFoundError:
        raise BlobMissingError(f"The stored blob of {known.name} is missing.") from None
    except OSError as error:
        raise StoreUnavailableError(f"Reading {path} failed: {error.strerror}.") from error


def _stamp_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash_matches(path: Path, known: _Known) -> bool:
    began_ns, stamp = time.time_ns(), _stamp_of(path)
    with path.open("rb") as file:
        matches = hashlib.file_digest(file, "sha256").hexdigest() == known.sha256
    has_settled = began_ns - stamp[-1] > _FILE_TIME_TICK_NS
    known.stamp, known.stamped_s = stamp if matches and has_settled else (), time.monotonic()
    return matches
