"""Blobs in a folder, with a subfolder for each file."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from store.blobs.base import Blobs, BlobSource, ListedBlob
from store.disk.durability import disk_error, sync_folder, sync_to_drive
from store.disk.room import Room
from store.errors import BlobMissingError, SetupError

T = TypeVar("T")

_PIECES_PER_WRITE = 1024  # IOV_MAX
_COPY_BYTES = 1 << 20
_LARGE_BYTES, _LARGE_WRITES = 1 << 20, 3
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class FolderBlobs(Blobs):
    def __init__(self, root: Path, room: Room | None = None) -> None:
        self._root = root
        self._room = room or Room()
        # More would add no speed, and the database's sync would wait behind them all.
        self._large_writes = asyncio.Semaphore(_LARGE_WRITES)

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
        is_in_memory = isinstance(source, list)
        size = sum(map(len, source)) if isinstance(source, list) else source.seek(0, os.SEEK_END)
        async with self._large_writes if is_in_memory and size >= _LARGE_BYTES else nullcontext():
            self._room.check_admitted(size)
            await _on_disk(lambda: _write(f"{self._root}/{key}", source))

    async def read(self, key: str, offset: int, size: int) -> bytes:
        data = await _on_disk(lambda: _read(self._root / key, offset, size))
        if len(data) < size:
            raise BlobMissingError(f"The stored blob {key} is missing or cut short.")
        return data

    @asynccontextmanager
    async def local(self, key: str) -> AsyncIterator[Path]:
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
        raise disk_error("The media folder", error) from error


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


def _write(path: str, source: BlobSource) -> None:
    # In place, with no rename: until a row names it, a half-written blob is only litter. With the
    # fewest system calls, as after each the thread must queue for the interpreter's lock.
    folder = path.rpartition("/")[0]
    try:
        descriptor = os.open(path, _NEW_FILE, 0o666)
    except FileNotFoundError:
        _make_folder(Path(folder))
        descriptor = os.open(path, _NEW_FILE, 0o666)
    try:
        if isinstance(source, list):
            _write_pieces(descriptor, source)
        else:
            source.seek(0)
            while piece := source.read(_COPY_BYTES):
                _write_pieces(descriptor, [piece])
        sync_to_drive(descriptor)
        sync_folder(folder)
    except OSError:
        Path(path).unlink(missing_ok=True)  # a full disk must not stay full of it
        raise
    finally:
        os.close(descriptor)


def _write_pieces(descriptor: int, pieces: list[bytes]) -> None:
    for first in range(0, len(pieces), _PIECES_PER_WRITE):
        batch = pieces[first : first + _PIECES_PER_WRITE]
        if os.writev(descriptor, batch) < sum(map(len, batch)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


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
            blobs.append(ListedBlob(f"{folder.name}/{path.name}", int(path.stat().st_mtime * 1000)))
    return blobs
