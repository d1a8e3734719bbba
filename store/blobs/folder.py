"""Blobs in a folder, with a subfolder for each file."""

import asyncio
import errno
import os
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from store.blobs.base import Blobs, BlobSource, Extent, ListedBlob, is_pack, size_of
from store.blobs.packs import Packs
from store.disk.durability import disk_error, sync_folder, sync_to_drive
from store.disk.room import Room
from store.disk.writing import write_at
from store.errors import BlobMissingError, SetupError

T = TypeVar("T")

_WHAT = "The media folder"
_STAT_BLOCK_BYTES = 512


class FolderBlobs(Blobs):
    def __init__(self, root: Path, room: Room | None = None) -> None:
        self._root = root
        self._room = room or Room()
        self._packs = Packs(root)

    async def open(self) -> None:
        try:
            await asyncio.to_thread(_make_folder, self._root)
        except OSError as error:
            message = f"Cannot create {self._root}: {error.strerror}. Check FRAGLINE_DATA."
            raise SetupError(message) from error

    async def close(self) -> None:
        """Nothing stays open between calls."""

    async def check(self) -> None:
        await _on_disk(self._root.stat)

    async def put(self, key: str, source: BlobSource) -> None:
        self._room.check_admitted(size_of(source))
        await _on_disk(lambda: _write(self._root / key, source))

    async def append(self, file_id: str, lane: str, source: BlobSource, now_ms: int) -> Extent:
        self._room.check_admitted(size_of(source))
        try:
            return await self._packs.append(file_id, lane, source, now_ms)
        except OSError as error:
            raise disk_error(_WHAT, error) from error

    async def mend(self, key: str, copy: IO[bytes], extents: Sequence[Extent]) -> None:
        if is_pack(key):  # in place, as a server may be appending to it
            await _on_disk(lambda: _write_over(self._root / key, copy, extents))
        else:
            await self.put(key, copy)

    async def discard(self, extents: Sequence[Extent]) -> None:
        await super().discard(extents)
        for extent in extents:
            if is_pack(extent.blob_key):
                await self._packs.discard(extent)

    async def read(self, key: str, offset: int, size: int) -> bytes:
        data = await _on_disk(lambda: _read(self._root / key, offset, size))
        if len(data) < size:
            raise BlobMissingError(f"The stored blob {key} is missing or cut short.")
        return data

    @asynccontextmanager
    async def local(self, key: str, span: range | None = None) -> AsyncIterator[Path]:
        path = self._root / key
        if not await _on_disk(path.exists):
            raise BlobMissingError(f"The stored blob {key} is missing.")
        yield path

    async def delete(self, keys: Sequence[str]) -> None:
        def unlink_all() -> None:
            for key in keys:
                (self._root / key).unlink(missing_ok=True)

        await _on_disk(unlink_all)

    async def delete_file(self, file_id: str) -> None:
        await _on_disk(lambda: _remove_folder(self._root / file_id))

    async def by_file(self) -> AsyncIterator[tuple[str, list[ListedBlob]]]:
        for folder in await _on_disk(lambda: [p for p in self._root.iterdir() if p.is_dir()]):
            yield folder.name, await asyncio.to_thread(_list, folder)


async def _on_disk(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise disk_error(_WHAT, error) from error


def _make_folder(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    sync_folder(folder.parent)


def _remove_folder(folder: Path) -> None:
    # A writer or another remover may be at work in it, which `rmtree` would give up at.
    while folder.exists():
        try:
            for name in os.listdir(folder):  # noqa: PTH208
                (folder / name).unlink(missing_ok=True)
            folder.rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise
    sync_folder(folder.parent)  # or a power cut could bring back what counts as purged


def _write(path: Path, source: BlobSource) -> None:
    # By a rename, so that a blob which is replaced is never half there.
    draft = path.with_name(f"{path.name}.partial")
    _make_folder(path.parent)
    try:
        with draft.open("wb", buffering=0) as file:
            write_at(file.fileno(), source, 0)
            sync_to_drive(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    except OSError:
        draft.unlink(missing_ok=True)  # a full disk must not stay full of it
        raise


def _write_over(path: Path, copy: IO[bytes], extents: Sequence[Extent]) -> None:
    """Write a copy's extents in their places, and all of it that lies past the pack's end."""
    with path.open("r+b") as pack:
        size = pack.seek(copy.seek(path.stat().st_size))
        shutil.copyfileobj(copy, pack)
        for extent in (each for each in extents if each.offset < size):
            pack.seek(copy.seek(extent.offset))
            pack.write(copy.read(extent.size))
        pack.flush()
        sync_to_drive(pack.fileno())


def _read(path: Path, offset: int, size: int) -> bytes:
    try:
        with path.open("rb", buffering=0) as blob:
            return os.pread(blob.fileno(), size, offset)
    except FileNotFoundError:
        return b""


def _list(folder: Path) -> list[ListedBlob]:
    blobs = []
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):  # deleted meanwhile
            key, status = f"{folder.name}/{path.name}", path.stat()
            used_bytes = status.st_blocks * _STAT_BLOCK_BYTES
            blobs.append(ListedBlob(key, int(status.st_mtime * 1000), used_bytes))
    return blobs
