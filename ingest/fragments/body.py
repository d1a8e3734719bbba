"""Takes in one body: hashed, scanned for boxes, and kept in bounded memory."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Self, TypeVar

from fragline.errors import Refusal
from fragline.mp4.boxes import Box, BoxScanner, read_header
from fragline.mp4.verify import MAX_BODY_BYTES
from store.blobs import BlobSource
from store.disk.durability import disk_error

T = TypeVar("T")

BODY_MEMORY_BYTES = 8 << 20
SHARED_MEMORY_BYTES = 64 << 20
_LEAST_SPILL_BYTES = 128 << 10
_READ_BYTES = 1 << 20
_HASH_ON_LOOP_BYTES = 128 << 10  # lets up to 6% more small fragments in
_PLAIN_BOXES = 8
_PLAIN_HEADER_BYTES = 16 << 10


@dataclass
class Spool:
    """Where bodies go that are large, or that arrive while many others are in memory."""

    folder: Path
    core_count: int = 2
    bytes_in_memory: int = 0

    @cached_property
    def hashers(self) -> ThreadPoolExecutor:
        # With more than the spare cores, all would end late together, and leave the disk idle.
        return ThreadPoolExecutor(max(1, self.core_count - 1), "hasher")

    @property
    def allowance_bytes(self) -> int:
        """Return how much one body may keep in memory now."""
        is_crowded = self.bytes_in_memory > SHARED_MEMORY_BYTES
        return _LEAST_SPILL_BYTES if is_crowded else BODY_MEMORY_BYTES


def check_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        limit_mib = MAX_BODY_BYTES >> 20
        raise Refusal("too_large", f"A body has at most {limit_mib} MiB. Send shorter fragments.")


class Spooled:
    """Any bytes, with their hash."""

    def __init__(
        self, spool: Spool, algorithm: str = "sha256", check: Callable[[int], None] = check_size
    ) -> None:
        self.size = 0
        self._spool = spool
        self._check_size = check
        self._chunks: list[bytes] = []
        self._chunk_bytes = 0
        self._file: IO[bytes] | None = None
        self._hash = hashlib.new(algorithm)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forget_chunks()
        if self._file:
            self._file.close()

    @property
    def source(self) -> BlobSource:
        return self._file or self._chunks

    @property
    def in_memory(self) -> list[bytes]:
        """Return the body's bytes, or none if they are in a file."""
        return [] if self._file else self._chunks

    @property
    def hex_digest(self) -> str:
        """Return the body's SHA-256 in hex. Call `finish` first."""
        return self._hash.hexdigest()

    async def receive(self, chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            self.size += len(chunk)
            self._check_size(self.size)
            self._chunks += [chunk] if chunk else []
            self._chunk_bytes += len(chunk)
            self._spool.bytes_in_memory += len(chunk)
            if self._chunk_bytes > self._spool.allowance_bytes:
                await asyncio.to_thread(self._spill, self._chunks)
                self._forget_chunks()

    async def finish(self) -> None:
        await asyncio.to_thread(self._finish)

    async def again(self) -> AsyncIterator[bytes]:
        """Yield the body's bytes again. Call `finish` first."""
        if self._file is None:
            for chunk in self._chunks:
                yield chunk
            return
        self._file.seek(0)
        while chunk := await asyncio.to_thread(self._file.read, _READ_BYTES):
            yield chunk

    async def read(self, offset: int, size: int) -> bytes:
        """Return some of the body's bytes. Call `finish` first."""
        if self._file:
            self._file.seek(max(0, offset))
            return await asyncio.to_thread(self._file.read, size)
        pieces = []
        for chunk in self._chunks:
            pieces.append(chunk[max(0, offset) : max(0, offset + size)])
            if (offset := offset - len(chunk)) + size <= 0:
                break
        return b"".join(pieces)

    def _finish(self) -> None:
        if self._file:
            self._spill(self._chunks)
        else:
            self._take_in(self._chunks)

    def _take_in(self, chunks: list[bytes]) -> None:
        self._digest(chunks)

    def _digest(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._hash.update(chunk)

    def _spill(self, chunks: list[bytes]) -> None:
        self._take_in(chunks)
        try:
            if self._file is None:
                # It has no name, so not even a crash leaves it behind.
                self._file = tempfile.TemporaryFile(dir=self._spool.folder)  # noqa: SIM115
            self._file.writelines(chunks)
            self._file.flush()
        except OSError as error:
            self._abandon_file()
            raise disk_error("The data folder", error) from error

    def _abandon_file(self) -> None:
        # Closing it would try once more to write what did not fit.
        file, self._file = self._file, None
        with suppress(OSError):
            if file:
                file.close()

    def _forget_chunks(self) -> None:
        self._spool.bytes_in_memory -= self._chunk_bytes
        self._chunks, self._chunk_bytes = [], 0


class Body(Spooled):
    """An init or a fragment."""

    def __init__(self, spool: Spool) -> None:
        super().__init__(spool)
        self._scanner = BoxScanner()
        self._parse_error: Refusal | None = None

    async def check(self, sha256: str | None, verify: Callable[[list[Box]], T]) -> T:
        """Check the body's digest, and then verify its boxes."""
        # The digest comes first: bytes damaged on the way call for a resend, not a new camera.

        def judge() -> T:
            if sha256 not in (None, self.hex_digest):
                raise Refusal("digest_mismatch")
            if self._parse_error:
                raise self._parse_error
            return verify(self._scanner.finish())

        def finish_and_judge() -> T:
            self._finish()
            return judge()

        if self._file or not _is_plain(self._chunks[0] if self._chunks else b"", self.size):
            return await asyncio.to_thread(finish_and_judge)
        # Verifying on the loop lets 8% more small fragments in. Only hashing gains from a thread.
        if self.size <= _HASH_ON_LOOP_BYTES:
            self._digest(self._chunks)
        else:
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._spool.hashers, self._digest, self._chunks)
        self._scan(self._chunks)
        return judge()

    def _take_in(self, chunks: list[bytes]) -> None:
        self._digest(chunks)
        self._scan(chunks)

    def _scan(self, chunks: list[bytes]) -> None:
        try:
            for chunk in chunks if self._parse_error is None else ():
                self._scanner.feed(chunk)
        except Refusal as parse_error:
            self._parse_error = parse_error


def _is_plain(start: bytes, size: int) -> bool:
    """Return whether a body is a few small boxes and then one `mdat`, and so quick to verify."""
    at = 0
    with suppress(Refusal):
        for _ in range(_PLAIN_BOXES):
            header = read_header(start, at, at)
            if header is None or at > _PLAIN_HEADER_BYTES:
                break
            if header.type == "mdat":
                return at + header.size == size
            at += header.size
    return False
