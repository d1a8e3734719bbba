"""Gets one recording's own bytes to the server once, whatever happened to earlier tries."""

import asyncio
import hashlib
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, cast

from fragline.client.async_client import AsyncClient
from fragline.client.growing import GrowingFile, OverwrittenError
from fragline.client.link import Link
from fragline.client.upload import Facts, Uploader, filename_of, is_open, start_run_once
from fragline.errors import PipelineApiError
from fragline.resources import ContentPiece, File, Pipeline
from fragline.sync.folder import differing_pieces
from fragline.sync.ledger import Begun, Ledger

_NOT_ITS_FILE = (
    *("fragment_conflict", "idempotency_conflict", "upload_gone"),
    *("file_not_found", "file_sealed", "file_failed", "file_deleted"),
)


@dataclass
class Sender:
    client: AsyncClient
    link: Link
    ledger: Ledger
    facts: Facts
    pipeline: Pipeline | None
    on_start: Callable[[Path, File], None]

    async def send(self, path: Path, fingerprint: str | None, follow_idle_s: float) -> File:
        """One that is still growing has no fingerprint. Raises if it is written over meanwhile."""
        if (begun := self.ledger.begun(path)) and (
            file := await self._try(path, begun, follow_idle_s)
        ):
            return file
        # A key made from the media finds its file again even if the ledger is lost.
        identity = f"{self.facts.stream} {fingerprint or uuid.uuid4()}"
        keys = (hashlib.sha256(f"sync {identity} {n}".encode()).hexdigest() for n in count())
        while not (file := await self._try(path, Begun(next(keys), None), follow_idle_s)):
            pass
        return file

    async def differences(self, path: Path, file_id: str) -> set[int]:
        async def listed() -> list[ContentPiece]:
            return [each async for each in self.client.iterate_file_pieces(file_id)]

        return await asyncio.to_thread(differing_pieces, path, await self.link.patiently(listed))

    async def _try(self, path: Path, begun: Begun, follow_idle_s: float) -> File | None:
        """None if that file turns out to hold another recording, or can take no more."""
        file = None
        try:
            file = await self._file_of(path, begun)
            if is_open(file):
                return await self._upload(path, file, follow_idle_s)
            if file["status"] == "deleted":  # on purpose, so it must not come back
                return None if begun.file_id else file
            return None if await self.differences(path, file["id"]) else file
        except (PipelineApiError, OverwrittenError) as error:
            if isinstance(error, PipelineApiError) and error.code not in _NOT_ITS_FILE:
                raise
            if file:
                await self._seal(file["id"])
            self.ledger.note_begun(path, None)
            if isinstance(error, OverwrittenError):
                raise
        return None

    async def _file_of(self, path: Path, begun: Begun) -> File:
        if file_id := begun.file_id:
            return await self.link.patiently(lambda: self.client.get_file(file_id))
        self.ledger.note_begun(path, begun)
        file = await self.link.patiently(
            lambda: self.client.create_fragmented_file(
                filename_of(path), idempotency_key=begun.key, **self.facts._asdict()
            )
        )
        self.ledger.note_begun(path, begun._replace(file_id=file["id"]))
        return file

    async def _upload(self, path: Path, file: File, follow_idle_s: float) -> File:
        async def begin(file: File) -> None:
            self.on_start(path, file)
            if pipeline := self.pipeline:
                stream = self.facts.stream
                await self.link.patiently(
                    lambda: start_run_once(self.client, pipeline, file, stream)
                )

        with await asyncio.to_thread(path.open, "rb", 0) as opened:
            source = cast(IO[bytes], GrowingFile(opened, follow_idle_s))
            uploader = Uploader(self.client, self.link, source, begin, is_original=True)
            uploader.ended_at_s = lambda: os.fstat(opened.fileno()).st_mtime
            return (await uploader.resume(file["id"])).file

    async def _seal(self, file_id: str) -> None:
        """What arrived of a recording that is gone is all that there will be."""
        file = await self.link.patiently(lambda: self.client.get_file(file_id))
        if is_open(file) and file["upload_method"] != "fragments":
            await self.link.patiently(
                lambda: self.client.seal_file(file_id, file["fragment_count"])
            )
