"""Packs: one growing file for a recording's fragments, and one for each step's frames.

Only the process that began a pack appends to it, and it never uses an offset twice. So whatever a
crash leaves at the end is named by no row, and is neither read nor written over.
"""

import asyncio
import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from store.blobs.base import PACK_SUFFIX, BlobSource, Extent, file_id_of, new_key, size_of
from store.disk.durability import begin_syncing, sync_data, sync_folder
from store.disk.writing import free_blocks, write_at

MAX_PACK_BYTES = 512 << 20  # a backup holds a pack in a temporary file, and S3 takes it at once
LONGEST_OPEN_MS = 3_600_000  # far less than the day after which the sweep takes one with no row

_MOST_FILES = 8192  # one that is forgotten goes on in a new pack
_WRITERS = 3  # more would add no speed, and the database's sync would wait behind them all
_BATCH_BYTES = 1 << 20


@dataclass(slots=True)
class _Pack:
    key: str
    opened_at_ms: int
    size: int = 0
    unused_bytes: int = 0  # from its start
    unused_ends: dict[int, int] = field(default_factory=dict)  # of later extents, by their offsets
    is_listed: bool = False  # durably, in its folder
    is_closed: bool = False

    def is_empty_without(self, extent: Extent) -> bool:
        self.unused_ends[extent.offset] = extent.end
        while self.unused_bytes in self.unused_ends:
            self.unused_bytes = self.unused_ends.pop(self.unused_bytes)
        return self.unused_bytes == self.size


@dataclass(slots=True)
class _Append:
    pack: _Pack
    extent: Extent
    source: BlobSource
    done: asyncio.Future[None]
    error: Exception | None = None


class Packs:
    """Appends that wait together go to a thread together, and each pack is synced once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._open = LRUCache[str, dict[str, _Pack]](_MOST_FILES)  # by file and lane
        self._waiting = deque[_Append]()
        self._writers: set[asyncio.Task[None]] = set()

    async def append(self, file_id: str, lane: str, source: BlobSource, now_ms: int) -> Extent:
        """Return where the bytes are once they are durable, or raise `OSError`."""
        pack = self._pack_with_room(file_id, lane, size := size_of(source), now_ms)
        extent = Extent(pack.key, pack.size, size)
        pack.size = extent.end
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(_Append(pack, extent, source, done))
        if len(self._writers) < _WRITERS:
            self._writers.add(asyncio.create_task(self._write_waiting()))
        try:
            await done
        except OSError as error:
            pack.is_closed = True  # after a failed sync, the next may succeed and mean nothing
            if pack.is_listed and isinstance(error, FileNotFoundError):  # its file was deleted
                return await self.append(file_id, lane, source, now_ms)
            await self.discard(extent)  # a full disk must not stay full of it
            raise
        return extent

    async def discard(self, extent: Extent) -> None:
        """Free an extent's blocks, or remove its pack if this process knows it to have no other."""
        lanes = self._open.get(file_id_of(extent.blob_key), {})
        pack = next((each for each in lanes.values() if each.key == extent.blob_key), None)
        path = self._root / extent.blob_key
        if pack and pack.is_empty_without(extent):
            pack.is_closed = True
            with suppress(OSError):  # the sweep finds it
                await asyncio.to_thread(path.unlink)
        else:
            await asyncio.to_thread(free_blocks, path, range(extent.offset, extent.end))

    def _pack_with_room(self, file_id: str, lane: str, size: int, now_ms: int) -> _Pack:
        lanes = self._open.setdefault(file_id, {})
        pack = lanes.get(lane)
        if (
            pack is None
            or pack.is_closed
            or pack.size + size > MAX_PACK_BYTES
            or now_ms - pack.opened_at_ms > LONGEST_OPEN_MS
        ):
            pack = lanes[lane] = _Pack(new_key(file_id) + PACK_SUFFIX, now_ms)
        return pack

    async def _write_waiting(self) -> None:
        try:
            while self._waiting:
                batch, byte_count = list[_Append](), 0
                while self._waiting and byte_count < _BATCH_BYTES:
                    batch.append(self._waiting.popleft())
                    byte_count += batch[-1].extent.size
                await asyncio.to_thread(_write_batch, self._root, batch)
                for each in batch:
                    if each.done.cancelled():
                        continue
                    if each.error:
                        each.done.set_exception(each.error)
                    else:
                        each.done.set_result(None)
        finally:
            self._writers.discard(asyncio.current_task())


def _write_batch(root: Path, batch: list[_Append]) -> None:
    # A pack is opened by its name each time, so bytes never go to a file that was removed.
    descriptors: dict[str, int] = {}
    for each in batch:
        key, offset, size = each.extent
        try:
            if key not in descriptors:
                descriptors[key] = _open(f"{root}/{key}", each.pack.is_listed)
            write_at(descriptors[key], each.source, offset)
            if len(batch) > 1:  # the disk then works on all at once: 6% more small fragments
                begin_syncing(descriptors[key], offset, size)
        except (OSError, ValueError) as error:  # the file of a cancelled request is closed
            each.error = error
    for key, descriptor in descriptors.items():
        its_own = [each for each in batch if each.pack.key == key]
        try:
            _sync_and_close(descriptor, root, its_own[0].pack)
        except OSError as error:
            for each in its_own:
                each.error = error


def _open(path: str, is_listed: bool) -> int:
    if not is_listed:
        Path(path).parent.mkdir(exist_ok=True)
    return os.open(path, os.O_WRONLY | (0 if is_listed else os.O_CREAT), 0o666)


def _sync_and_close(descriptor: int, root: Path, pack: _Pack) -> None:
    try:
        sync_data(descriptor)
    finally:
        os.close(descriptor)
    if not pack.is_listed:
        sync_folder(root / file_id_of(pack.key))
        sync_folder(root)
        pack.is_listed = True
