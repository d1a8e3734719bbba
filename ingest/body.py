"""Takes in one request body: hashed, scanned for boxes, and kept in bounded memory."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self, TypeVar

from fragline.errors import Refusal
from fragline.mp4.boxes import Box, BoxScanner
from fragline.mp4.verify import MAX_BODY_BYTES
from store.blobs import BlobSource
from store.errors import StoreUnavailableError

T = TypeVar("T")

BODY_MEMORY_BYTES = 8 << 20
SHARED_MEMORY_BYTES = 64 << 20
_LEAST_SPILL_BYTES = 128 << 10


@dataclass
class Spool:
    """Where bodies go that are large, or that arrive while many others are in memory."""

    folder: Path
    bytes_in_memory: int = 0


def check_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        limit_mib = MAX_BODY_BYTES >> 20
        raise Refusal("too_large", f"A body has at most {limit_mib} MiB. Send shorter fragments.")


class Body:
    def __init__(self, spool: Spool) -> None:
        self.size = 0
        self._spool = spool
        self._chunks: list[bytes] = []
        self._chunk_bytes = 0
        self._file: IO[bytes] | None = None
        self._hash = hashlib.sha256()
        self._scanner = BoxScanner()
        self._flaw: Refusal | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forget_chunks()
        if self._file:
            self._file.close()

    @property
    def source(self) -> BlobSource:
        return self._file or self._chunks

    async def receive(self, chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            self.size += len(chunk)
            check_size(self.size)
            self._chunks.append(chunk)
            self._chunk_bytes += len(chunk)
            self._spool.bytes_in_memory += len(chunk)
            is_crowded = self._spool.bytes_in_memory > SHARED_MEMORY_BYTES
            if self._chunk_bytes > (_LEAST_SPILL_BYTES if is_crowded else BODY_MEMORY_BYTES):
                await asyncio.to_thread(self._spill, self._chunks)
                self._forget_chunks()

    async def check(self, sha256: str, verify: Callable[[list[Box]], T]) -> T:
        """The digest comes first: bytes damaged on the way call for a resend, not a new camera."""

        def finish() -> T:
            if self._file:
                self._spill(self._chunks)
            else:
                self._take_in(self._chunks)
            if self._hash.hexdigest() != sha256:
                raise Refusal("digest_mismatch")
            return verify(self._boxes())

        return await asyncio.to_thread(finish)

    def _boxes(self) -> list[Box]:
        if self._flaw:
            raise self._flaw
        return self._scanner.finish()

    def _take_in(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._hash.update(chunk)
            try:
                if self._flaw is None:
                    self._scanner.feed(chunk)
            except Refusal as flaw:
                self._flaw = flaw

    def _spill(self, chunks: list[bytes]) -> None:
        self._take_in(chunks)
        try:
            if self._file is None:
                # It has no name, so not even a crash leaves it behind.
                self._file = tempfile.TemporaryFile(dir=self._spool.folder)  # noqa: SIM115
            self._file.writelines(chunks)
            self._file.flush()
        except OSError as error:
            raise StoreUnavailableError(f"The data folder failed: {error.strerror}.") from error

    def _forget_chunks(self) -> None:
        self._spool.bytes_in_memory -= self._chunk_bytes
        self._chunks, self._chunk_bytes = [], 0
