"""Copies of remote blobs on this machine's disk, bounded in size and in age."""

import asyncio
import shutil
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO

from store.blobs.base import is_pack
from store.disk.file_lock import try_lock
from store.ids import new_id

Place = tuple[str, range | None]  # a blob's key, and the span that is copied unless all is
Fetch = Callable[[Place, Path], Awaitable[int]]  # writes it to a file, and gives its size

KEEP_S = 600.0  # so that deleted footage does not linger on workers
_BLOCK_BYTES = 4096


@dataclass
class _Copy:
    path: Path
    byte_size: int | None = None  # None until it is whole
    borrower_count: int = 0
    used_s: float = 0
    fetching: asyncio.Lock = field(default_factory=asyncio.Lock)


class BlobCache:
    """Copies that are lent out stay, even past the limit."""

    def __init__(self, root: Path, limit_bytes: int, fetch: Fetch, keep_s: float = KEEP_S) -> None:
        self._root = self._folder = root
        self._limit_bytes = limit_bytes
        self._fetch = fetch
        self._keep_s = keep_s
        self._copies: OrderedDict[Place, _Copy] = OrderedDict()  # the least recently used first
        self._byte_count = 0
        self._lock: IO[bytes] | None = None
        self._expiry: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await asyncio.to_thread(self._take_folder)
        self._expiry = asyncio.create_task(self._expire())

    async def close(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        if self._lock:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)
            self._lock.close()

    @asynccontextmanager
    async def lend(self, key: str, span: range | None = None) -> AsyncIterator[Path]:
        place = (key, span)
        copy = self._copies.setdefault(place, _Copy(self._folder / new_id()))
        copy.borrower_count += 1
        try:
            async with copy.fetching:
                if copy.byte_size is None or not copy.path.exists():  # a cleaner may have been here
                    self._byte_count -= copy.byte_size or 0
                    copy.byte_size = None
                    copy.byte_size = max(await self._fetch(place, copy.path), _BLOCK_BYTES)
                    self._byte_count += copy.byte_size
                    self._trim()
            yield copy.path
        finally:
            copy.borrower_count -= 1
            copy.used_s = time.monotonic()
            if self._copies.get(place) is not copy:
                self._remove_unless_lent(copy)
            elif copy.byte_size is None and not copy.borrower_count:
                self._drop([place])
            else:
                self._copies.move_to_end(place)
            self._trim()

    def copied_keys(self) -> set[str]:
        return {key for key, _ in self._copies}

    def forget(self, keys: Collection[str]) -> None:
        """Drop copies. One that is lent out goes when it comes back, and is lent to nobody else."""
        self._drop([(key, None) for key in keys])
        if packs := {*filter(is_pack, keys)}:
            self._drop([place for place in self._copies if place[0] in packs])

    def _drop(self, places: Iterable[Place]) -> None:
        for place in places:
            if copy := self._copies.pop(place, None):
                self._remove_unless_lent(copy)

    def _remove_unless_lent(self, copy: _Copy) -> None:
        if not copy.borrower_count:
            self._byte_count -= copy.byte_size or 0
            with suppress(OSError):  # such as when it was never written
                copy.path.unlink()

    def _trim(self) -> None:
        excess_bytes, cutoff_s = (
            self._byte_count - self._limit_bytes,
            time.monotonic() - self._keep_s,
        )
        unwanted = []
        for place, copy in self._copies.items():
            if copy.borrower_count:
                continue
            if excess_bytes <= 0 and copy.used_s > cutoff_s:
                break
            unwanted.append(place)
            excess_bytes -= copy.byte_size or 0
        self._drop(unwanted)

    async def _expire(self) -> None:
        while True:
            await asyncio.sleep(self._keep_s / 10)
            self._trim()
            with suppress(OSError):
                await asyncio.to_thread(self._clear_abandoned)

    def _clear_abandoned(self) -> None:
        """Remove the folders of killed processes, which no new one may ever take."""
        for path in self._root.glob("*.lock"):
            if path.stem != self._folder.name and (lock := try_lock(path)):
                with lock:
                    shutil.rmtree(path.with_suffix(""), ignore_errors=True)

    def _take_folder(self) -> None:
        """Take the first folder that no process holds, and clear away what a killed one left."""
        self._root.mkdir(mode=0o700, exist_ok=True)
        for number in count():
            if lock := try_lock(self._root / f"{number}.lock"):
                self._lock, self._folder = lock, self._root / str(number)
                break
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        self._clear_abandoned()
