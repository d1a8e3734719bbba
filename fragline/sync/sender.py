"""Gets one recording's own bytes to the server once, whatever happened to earlier tries."""

import asyncio
import hashlib
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Literal, NamedTuple, cast

from fragline.client.async_client import AsyncClient
from fragline.errors import MediaError, PipelineApiError
from fragline.resources import ContentPiece, File
from fragline.sync.card import Card
from fragline.sync.folder import Found, differing_pieces, head_of
from fragline.sync.ledger import Begun, Ledger
from fragline.upload.growing import EndJudge, GrowingFile
from fragline.upload.link import Uplink
from fragline.upload.local_file import OverwrittenError
from fragline.upload.transfer import (
    Uploader,
    filename_of,
    is_open,
    runs_of_other_cameras,
    send_sidecar,
    start_run_once,
)

_NOT_ITS_FILE = (
    *("fragment_conflict", "idempotency_conflict", "upload_gone"),
    *("file_not_found", "file_sealed", "file_failed", "file_deleted"),
)


class SyncEvent(NamedTuple):
    what: Literal[
        "uploading",
        "ready",
        "failed",
        "not_run",
        "skipped",
        "lost",
        "deleted",
        "kept",
        "overwritten",
        "passed_over",
        "waiting",
        "requested",
        "delivered",
        "not_reported",
    ]
    path: Path
    file_id: str | None = None
    message: str | None = None


@dataclass
class Sender:
    """It reads through one open file, so a recording may be renamed or removed meanwhile."""

    client: AsyncClient
    link: Uplink
    ledger: Ledger
    card: Card
    pipeline: str | None
    tell: Callable[[SyncEvent], None]
    damaged_ids: set[str] = field(default_factory=set)  # files that no recording may count on
    _has_run: dict[str, bool] = field(default_factory=dict)  # by file, of those that were tried

    async def send(
        self,
        found: Found,
        opened: IO[bytes],
        fingerprint: str | None,
        judge: EndJudge,
        lost_id: str | None = None,
    ) -> tuple[File, Begun]:
        """Send a recording, or raise if it is written over. A growing one has no fingerprint."""
        path = found.path
        tries = await asyncio.to_thread(self._earlier_tries, path, opened, self.ledger.begun())
        if lost_id:  # of which a restored server may have the start
            tries.append(Begun(f"lost {lost_id}", path, *head_of(opened), lost_id))
        for begun in tries:
            if file := await self._try(begun._replace(path=path), found, opened, judge):
                return file, begun
        # A key made from the media finds its file again even if the ledger is lost.
        identity, head = f"{self.card.told.stream} {fingerprint or uuid.uuid4()}", head_of(opened)
        for number in count():
            key = hashlib.sha256(f"sync {identity} {number}".encode()).hexdigest()
            if file := await self._try(
                begun := Begun(key, path, *head, None), found, opened, judge
            ):
                break
        assert file
        return file, begun

    async def differences(self, opened: IO[bytes], file_id: str) -> set[int]:
        async def listed() -> list[ContentPiece]:
            return [each async for each in self.client.iterate_file_pieces(file_id)]

        return await asyncio.to_thread(
            differing_pieces, opened, await self.link.with_retries(listed)
        )

    async def file(self, file_id: str) -> File:
        return await self.link.with_retries(lambda: self.client.get_file(file_id))

    async def give_up(self, begun: Begun) -> None:
        """Seal the file of a recording that is gone, as no more of it will come."""
        try:
            if begun.file_id and is_open(file := await self.file(begun.file_id)):
                await self._seal(file)
        except PipelineApiError as error:
            if error.status not in (404, 409):
                raise
        self.ledger.forget_begun(begun)

    def _earlier_tries(self, path: Path, opened: IO[bytes], all_begun: list[Begun]) -> list[Begun]:
        """Return the uploads that were begun under this name, or under one that is gone."""
        return [
            each
            for each in all_begun
            if (each.path == path or not each.path.exists())
            and head_of(opened, each.head_bytes)[1] == each.head_sha256
        ]

    async def _try(
        self, begun: Begun, found: Found, opened: IO[bytes], judge: EndJudge
    ) -> File | None:
        """Resume an upload. Return None if its file holds another recording, or takes no more."""
        try:
            file = await self._file_of(begun, opened)
            if is_open(file):  # a restored server may have lost its run and sidecars too
                self._has_run.pop(file["id"], None)
                self.ledger.forget_told(file["id"])
            begun = begun._replace(file_id=file["id"])
            self.ledger.note_begun(begun)
            if is_open(file):
                return await self._upload(found, opened, file, judge)
            if file["status"] == "deleted":
                return file  # one that was deleted on purpose must not come back
            if not (file["id"] in self.damaged_ids or await self.differences(opened, file["id"])):
                return file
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

    async def _file_of(self, begun: Begun, opened: IO[bytes]) -> File:
        if begun.file_id:
            return await self.file(begun.file_id)
        self.ledger.note_begun(begun)
        facts = await asyncio.to_thread(self.card.facts_with_end, begun.path, opened.fileno())
        return await self.link.with_retries(
            lambda: self.client.create_fragmented_file(
                filename_of(begun.path), idempotency_key=begun.key, **facts._asdict()
            )
        )

    async def _upload(self, found: Found, opened: IO[bytes], file: File, judge: EndJudge) -> File:
        async def begin(file: File) -> None:
            self.tell(SyncEvent("uploading", found.path, file["id"]))
            await self._send_sidecars(found, file["id"])
            await self.start_run(found.path, file["id"])

        source = cast(IO[bytes], GrowingFile(opened, judge))
        uploader = Uploader(self.client, self.link, source, begin, "bytes")
        uploader.ended_at_s = lambda: os.fstat(opened.fileno()).st_mtime
        return (await uploader.resume(file["id"])).file

    async def send_what_is_beside(self, found: Found, file_id: str) -> None:
        """Send a stored recording's new sidecars, and say so if it has been locked since."""
        kind = found.named.kind
        try:
            await self._send_sidecars(found, file_id)
            if kind not in (None, "normal") and not self.ledger.was_told(found.path, file_id, ""):
                place = (self.card.path_of(found.path), kind or "")
                await self.link.with_retries(lambda: self.client.add_file_path(file_id, *place))
                self.ledger.note_told(found.path, file_id, "")
        except PipelineApiError as error:
            if error.code not in ("file_deleted", "file_not_found"):
                raise

    async def _send_sidecars(self, found: Found, file_id: str) -> None:
        for path, stamp in list(found.sidecars.items()):
            if not self.ledger.was_told(path, file_id, stamp):
                try:
                    await send_sidecar(self.client, self.link, file_id, path)
                    self.ledger.note_told(path, file_id, stamp)
                except MediaError as error:  # the footage comes first
                    self.tell(SyncEvent("failed", path, file_id, str(error)))

    async def start_run(self, path: Path, file_id: str) -> bool:
        """Start the pipeline on a file once, and return whether it has that run."""

        async def start(name: str) -> None:
            pipeline = await self.client.find_pipeline(name)  # a name may pass to another one
            run = await start_run_once(self.client, pipeline["id"], file_id, self.card.told.stream)
            await runs_of_other_cameras(self.client, run)

        if self.pipeline is not None and file_id not in self._has_run:
            try:
                await self.link.with_retries(partial(start, self.pipeline))
                self._has_run[file_id] = True
            except PipelineApiError as error:  # the footage comes first
                self._has_run[file_id] = error.code == "idempotency_conflict"
                if not self._has_run[file_id]:
                    self.tell(SyncEvent("not_run", path, file_id, str(error)))
        return self._has_run.get(file_id, False)

    async def whole_file(self, file_id: str) -> File | None:
        """Return a file that was sent whole, or None if the server has since lost any of it."""
        try:
            file = await self.file(file_id)
        except PipelineApiError as error:
            if error.code != "file_not_found":
                raise
            return None
        is_cut_short = any(each["code"] == "upload_abandoned" for each in file["warnings"])
        return None if is_open(file) or (is_cut_short and file["status"] != "deleted") else file

    async def _seal(self, file: File) -> None:
        if file["upload_method"] != "fragments":  # as it is until its first byte comes
            await self.link.with_retries(
                lambda: self.client.seal_file(file["id"], file["fragment_count"])
            )
