"""What every blob back end offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import IO, NamedTuple

from store.errors import StoreUnavailableError
from store.ids import new_id

BlobSource = list[bytes] | IO[bytes]  # pieces in memory, or a whole file

PACK_SUFFIX = ".pack"  # of a blob that has grown by appends


class Extent(NamedTuple):
    """Where stored bytes are. A blob may hold many extents."""

    blob_key: str
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


class Item(NamedTuple):
    """An init, a fragment, a part or a frame, with the hash that its bytes must have."""

    name: str  # for messages
    extent: Extent
    sha256: str | None  # schema 0006 allows frames without one


class ListedBlob(NamedTuple):
    key: str
    written_at_ms: int
    used_bytes: int  # of the disk or the bucket


def new_key(file_id: str) -> str:
    return f"{file_id}/{new_id()}"


def file_id_of(key: str) -> str:
    return key.partition("/")[0]


def is_pack(key: str) -> bool:
    return key.endswith(PACK_SUFFIX)


def size_of(source: BlobSource) -> int:
    return sum(map(len, source)) if isinstance(source, list) else source.seek(0, os.SEEK_END)


class Blobs(ABC):
    """Calls raise `StoreUnavailableError`; reading what is not there is `BlobMissingError`."""

    @abstractmethod
    async def open(self) -> None:
        """Get ready, or raise `SetupError`."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def check(self) -> None:
        """Raise unless blobs can be reached now."""

    @abstractmethod
    async def put(self, key: str, source: BlobSource) -> None:
        """Store a blob, in place of any with that key, and return once its bytes are durable."""

    async def append(self, file_id: str, lane: str, source: BlobSource, now_ms: int) -> Extent:
        """Make bytes durable, in one blob with the file's others of that lane if blobs can grow."""
        await self.put(key := new_key(file_id), source)
        return Extent(key, 0, size_of(source))

    async def mend(self, key: str, copy: IO[bytes], extents: Sequence[Extent]) -> None:
        """Take these extents from a copy of the blob, in which all that is good here is good."""
        await self.put(key, copy)

    async def discard(self, extents: Sequence[Extent]) -> None:
        """Give back the room of bytes that no row names. A pack's other bytes stay."""
        await self.delete([key for key, _, _ in extents if not is_pack(key)])

    @abstractmethod
    async def read(self, key: str, offset: int, size: int) -> bytes:
        """Return exactly `size` bytes of a blob."""

    @abstractmethod
    def local(self, key: str, span: range | None = None) -> AbstractAsyncContextManager[Path]:
        """Lend a file on this machine that holds the blob, or at least that span in its place."""

    def prefetch(self, extents: Sequence[Extent]) -> None:  # noqa: B027
        """Begin to fetch what `local` will soon be asked for."""

    @abstractmethod
    async def delete(self, keys: Sequence[str]) -> None:
        """Remove blobs. Keys that name nothing are no error."""

    @abstractmethod
    async def delete_file(self, file_id: str) -> None:
        """Remove every blob of one file, and any older versions of them."""

    @abstractmethod
    def by_file(self) -> AsyncIterator[tuple[str, list[ListedBlob]]]:
        """Yield every blob, one file's at a time."""

    def copied_keys(self) -> set[str]:
        """Return the keys of the blobs that this process keeps a copy of."""
        return set()

    def forget(self, keys: Collection[str]) -> None:  # noqa: B027
        """Drop this process's copies, so that the next read asks the store itself."""


def check_fresh(now_ms: int, written_at_ms: int) -> None:
    """Refuse to give a row to a blob over an hour old, so that no commit races the sweep."""
    if now_ms - written_at_ms > 3_600_000:
        raise StoreUnavailableError("The write took over an hour to commit.")
