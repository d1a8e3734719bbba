"""Stored bytes are held to the SHA-256 that they came with, before anything is given them.

An item is hashed whole when this process first reads it. That pass also notes a CRC of each block,
so a later read of a few bytes costs only its blocks, and still notices any change.
"""

import asyncio
import hashlib
import logging
import time
import zlib
from array import array
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from fragline.errors import Refusal
from store.blobs import Blobs, Extent, Item, file_id_of
from store.database.schema import AttachmentRow, FragmentRow, FrameRow, PartRow
from store.errors import BlobMissingError, StoreUnavailableError
from store.media.samples import fragment_name

log = logging.getLogger(__name__)

BLOCK_BYTES = 16 << 10
HASH_BYTES = 2 << 20  # at once, a whole number of blocks
TRUSTED_S = 60.0  # a file that looks the same is hashed again after this, as a disk can rot

_REMEMBERED_BYTES = 8 << 20
_ENTRY_BYTES = 1024
_FILE_READ_BYTES = 256 << 10
_FILE_TIME_TICK_NS = 20_000_000  # two changes this close may leave a file the same times


class MediaDamagedError(Refusal):
    def __init__(self, item: Item) -> None:
        key = item.extent.blob_key
        what = f"The stored bytes of {item.name} of file {file_id_of(key)} were altered."
        super().__init__("media_damaged", f"{what} Mend {key} with 'fragline verify --mend'.")


def item_of(row: FragmentRow | PartRow | FrameRow | AttachmentRow) -> Item:
    if isinstance(row, AttachmentRow):
        name = f"the attachment {row.id}"
    elif isinstance(row, PartRow):
        name = f"the part at byte {row.start}"
    elif isinstance(row, FrameRow):
        name = f"the frame at {row.t_ms} ms of step {row.step_id}"
    else:
        name = fragment_name(row.number)
    return Item(name, Extent(row.blob_key, row.blob_offset, row.byte_size), row.sha256)


async def matches(blobs: Blobs, item: Item, take: Callable[[bytes], object]) -> bool:
    """Pass an item's bytes to `take`, in a thread, and return whether they have its hash."""
    sha256, (key, offset, size) = hashlib.sha256(), item.extent

    def update(chunk: bytes) -> None:
        sha256.update(chunk)
        take(chunk)

    for at in range(0, size, HASH_BYTES):
        chunk = await blobs.read(key, offset + at, min(HASH_BYTES, size - at))
        await asyncio.to_thread(update, chunk)
    return item.sha256 in (None, sha256.hexdigest())


@dataclass(slots=True)
class _Known:
    memory_bytes: int
    crcs: "array[int] | None" = None  # of each block, once the whole has matched
    stamp: tuple[int, ...] = ()  # of the file on this machine that last matched
    stamped_s: float = 0
    hashing: asyncio.Lock = field(default_factory=asyncio.Lock)


class VerifiedBlobs:
    """Reads fragments, inits, parts and frames, or raises `MediaDamagedError`.

    What fails is read once more without this process's copies, which may be all that is wrong.
    """

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._known = LRUCache[Extent, _Known](_REMEMBERED_BYTES, lambda known: known.memory_bytes)

    async def read(self, item: Item, offset: int, size: int) -> bytes:
        """Return verified bytes, from that offset within the item."""
        known, span = self._known_of(item), range(offset, offset + size)
        if span.stop > item.extent.size:
            raise BlobMissingError(f"What is stored of {item.name} ends before byte {span.stop}.")
        for _ in range(2):
            read = self._read_whole if known.crcs is None else self._read_blocks
            if (data := await read(item, known, span)) is not None:
                return data
            self._blobs.forget([item.extent.blob_key])
        raise _damaged(item)

    @asynccontextmanager
    async def local(self, item: Item) -> AsyncIterator[Path]:
        """Lend a file that holds the item, verified, at its offset in its blob."""
        span = range(item.extent.offset, item.extent.end)
        for _ in range(2):
            async with self._blobs.local(item.extent.blob_key, span) as path:
                if await _file_matches(path, item, self._known_of(item)):
                    yield path
                    return
                self._blobs.forget([item.extent.blob_key])
        raise _damaged(item)

    async def _read_whole(self, item: Item, known: _Known, span: range) -> bytes | None:
        crcs, wanted = array("I"), list[bytes]()

        def take(chunk: bytes) -> None:
            at = len(wanted) * HASH_BYTES
            crcs.extend(_crcs_of(chunk))
            wanted.append(chunk[max(0, span.start - at) : max(0, span.stop - at)])

        if not await matches(self._blobs, item, take):
            return None
        known.crcs = crcs
        return b"".join(wanted)

    async def _read_blocks(self, item: Item, known: _Known, span: range) -> bytes | None:
        assert known.crcs is not None
        key, offset, size = item.extent
        first, end = span.start // BLOCK_BYTES, -(-span.stop // BLOCK_BYTES)
        start, stop = first * BLOCK_BYTES, min(end * BLOCK_BYTES, size)
        data = await self._blobs.read(key, offset + start, stop - start)
        is_small = end - first <= 2  # sparing these the thread serves a sound track 21% faster
        crcs = _crcs_of(data) if is_small else await asyncio.to_thread(_crcs_of, data)
        is_same = crcs == known.crcs[first:end]
        return data[span.start - start : span.stop - start] if is_same else None

    def _known_of(self, item: Item) -> _Known:
        memory_bytes = _ENTRY_BYTES + 4 * (item.extent.size // BLOCK_BYTES)
        return self._known.setdefault(item.extent, _Known(memory_bytes))


def _damaged(item: Item) -> MediaDamagedError:
    error = MediaDamagedError(item)
    log.error("%s", error.message)
    return error


def _crcs_of(data: bytes) -> "array[int]":
    view, starts = memoryview(data), range(0, len(data), BLOCK_BYTES)
    return array("I", (zlib.crc32(view[start : start + BLOCK_BYTES]) for start in starts))


async def _file_matches(path: Path, item: Item, known: _Known) -> bool:
    # Many windows may read one large item, so a file that has not changed is not read again.
    try:
        async with known.hashing:  # neighbouring windows come to an item together
            is_recent = time.monotonic() - known.stamped_s < TRUSTED_S
            # On the loop: the file was read lately, and a hop to a thread costs far more.
            if known.stamp and is_recent and _stamp_of(path) == known.stamp:
                return True
            return await asyncio.to_thread(_hash_matches, path, item, known)
    except FileNotFoundError:
        raise BlobMissingError(f"The stored blob of {item.name} is missing.") from None
    except OSError as error:
        raise StoreUnavailableError(f"Reading {path} failed: {error.strerror}.") from error


def _stamp_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash_matches(path: Path, item: Item, known: _Known) -> bool:
    began_ns, stamp, sha256 = time.time_ns(), _stamp_of(path), hashlib.sha256()
    with path.open("rb") as file:
        file.seek(item.extent.offset)
        for at in range(0, item.extent.size, _FILE_READ_BYTES):
            sha256.update(file.read(min(_FILE_READ_BYTES, item.extent.size - at)))
    is_same = sha256.hexdigest() == item.sha256
    has_settled = began_ns - stamp[-1] > _FILE_TIME_TICK_NS
    known.stamp, known.stamped_s = stamp if is_same and has_settled else (), time.monotonic()
    return is_same
