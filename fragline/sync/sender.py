"""Gets one recording's own bytes to the server once, whatever happened to earlier tries."""

import asyncio
import hashlib
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Literal, NamedTuple, cast

from fragline.client.async_client import AsyncClient
from fragline.client.growing import GrowingFile, OverwrittenError
from fragline.client.link import Link
from fragline.client.upload import Facts, Uploader, filename_of, is_open, start_run_once
from fragline.errors import PipelineApiError
from fragline.resources import ContentPiece, File
from fragline.sync.folder import differing_pieces, head_of
from fragline.sync.ledger import Begun, Ledger

_NOT_ITS_FILE = (
    *("fragment_conflict", "idempotency_conflict", "upload_gone"),
    *("file_not_found", "file_sealed", "file_failed", "file_deleted"),
)


class Event(NamedTuple):
    what: Literal["uploading", "ready", "failed", "not_run", "deleted", "kept", "overwritten"]
    path: Path
    file_id: str | None = None
    message: str | None = None


@dataclass
class Sender:
    """It reads through one open file, so a recording may be renamed or removed meanwhile."""

    client: AsyncClient
    link: Link
    ledger: Ledger
    facts: Facts
    pipeline: str | None
    tell: Callable[[Event], None]

    async def send(
        self, path: Path, opened: IO[bytes], fingerprint: str | None, follow_idle_s: float
    ) -> tuple[File, Begun]:
        """One that is still growing has no fingerprint. Raises if it is written over meanwhile."""
        for begun in await asyncio.to_thread(
            self._earlier_tries, path, opened, self.ledger.begun()
        ):
            if file := await self._try(begun._replace(path=path), opened, follow_idle_s):
                return file, begun
        # A key made from the media finds its file again even if the ledger is lost.
        identity, head = f"{self.facts.stream} {fingerprint or uuid.uuid4()}", head_of(opened)
        for number in count():
            key = hashlib.sha256(f"sync {identity} {number}".encode()).hexdigest()
            if file := await self._try(
                begun := Begun(key, path, *head, None), opened, follow_idle_s
            ):
                break
        assert file
        return file, begun

    async def differences(self, opened: IO[bytes], file_id: str) -> set[int]:
        async def listed() -> list[ContentPiece]:
            return [each async for each in self.client.iterate_file_pieces(file_id)]

        return await asyncio.to_thread(differing_pieces, opened, await self.link.patiently(listed))

    async def file(self, file_id: str) -> File:
        return await self.link.patiently(lambda: self.client.get_file(file_id))

    async def give_up(self, begun: Begun) -> None:
        """What arrived of a recording that is gone is all that there will be."""
        try:
            if begun.file_id and is_open(file := await self.file(begun.file_id)):
                await self._seal(file)
        except PipelineApiError as error:
            if error.status not in (404, 409):
                raise
        self.ledger.forget_begun(begun)

    def _earlier_tries(self, path: Path, opened: IO[bytes], all_begun: list[Begun]) -> list[Begun]:
        """Under this name, or under one that is gone."""
        return [
            each
            for each in all_begun
            if (each.path == path or not each.path.exists())
            and head_of(opened, each.head_bytes)[1] == each.head_sha256
        ]

    async def _try(self, begun: Begun, opened: IO[bytes], follow_idle_s: float) -> File | None:
        """None if that file turns out to hold another recording, or can take no more."""
        try:
            file = await self._file_of(begun)
            begun = begun._replace(file_id=file["id"])
            self.ledger.note_begun(begun)
            if is_open(file):
                return await self._upload(begun.path, opened, file, follow_idle_s)
            if file["status"] == "deleted" or not await self.differences(opened, file["id"]):
                return file  # one that was deleted on purpose must not come back
        except OverwrittenError:
            await self.give_up(begun)
            raise
        except PipelineApiError as error:
            if error.code not in _NOT_ITS_FILE:
                raise
            gone_id = begun.file_id if error.code in ("upload_gone", "file_deleted") else None
            if gone_id and (file := await self.file(gone_id))["status"] == "deleted":
                return file
        await self.give_up(begun)
        return None

    async def _file_of(self, begun: Begun) -> File:
        if begun.file_id:
            return await self.file(begun.file_id)
        self.ledger.note_begun(begun)
        return await self.link.patiently(
            lambda: self.client.create_fragmented_file(
                filename_of(begun.path), idempotency_key=begun.key, **self.facts._asdict()
            )
        )

    async def _upload(self, path: Path, opened: IO[bytes], file: File, idle_s: float) -> File:
        async def begin(file: File) -> None:
            self.tell(Event("uploading", path, file["id"]))
            try:
                await self.link.patiently(lambda: self._start_run(file))
            except PipelineApiError as error:  # the footage comes first
                self.tell(Event("not_run", path, file["id"], str(error)))

        source = cast(IO[bytes], GrowingFile(opened, idle_s))
        uploader = Uploader(self.client, self.link, source, begin, is_original=True)
        uploader.ended_at_s = lambda: os.fstat(opened.fileno()).st_mtime
        return (await uploader.resume(file["id"])).file

    async def _start_run(self, file: File) -> None:
        """Its name is looked up each time, as it may pass to another pipeline."""
        if self.pipeline is not None:
            pipeline = await self.client.find_pipeline(self.pipeline)
            await start_run_once(self.client, pipeline, file, self.facts.stream)

    async def _seal(self, file: File) -> None:
        if file["upload_method"] != "fragments":  # as it is until its first byte comes
            await self.link.patiently(
                lambda: self.client.seal_file(file["id"], file["fragment_count"])
            )
