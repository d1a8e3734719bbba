"""The uploader: one request at a time, each sized to the link and retried until acknowledged."""

import asyncio
import base64
import hashlib
import inspect
import os
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fragline.client.feed import Feed, Stored
from fragline.client.recording import MediaSource, name_of
from fragline.client.transport import SILENCE_LIMIT_S, Patience, Transport, Trouble, path_of
from fragline.errors import MediaError
from fragline.resources import File, FragmentReceipt

if TYPE_CHECKING:
    from fragline.client.async_client import AsyncClient

T = TypeVar("T")
Listener = Callable[[T], object]  # what it returns is awaited, if it can be

GIVE_UP_AFTER_S = 900.0

# A request should last the longer of these: a break then loses little, and so does waiting.
_REQUEST_S = 1.0
_REQUEST_ROUND_TRIPS = 4
_LEAST_BODY_BYTES = 16 << 10
_FIRST_BODY_BYTES = 256 << 10
_LARGEST_BODY_BYTES = 4 << 20
_LEAST_INTERVAL_S = 0.25  # between bodies that are not full, so that one-frame fragments share one
_CHUNK_BYTES = 256 << 10
_PROGRESS_EVERY_S = 0.2


@dataclass(frozen=True)
class UploadProgress:
    file_id: str
    total_bytes: int | None  # close to the size of the upload; None from a live pipe
    sent_bytes: int = 0
    acknowledged_bytes: int = 0
    fragment_count: int = 0
    watermark_ms: int = 0
    trouble: str | None = None  # why a request is being tried again


@dataclass(frozen=True)
class UploadResult:
    file: File
    warnings: list[str]  # what of the source was not sent


def filename_of(source: MediaSource) -> str:
    """A name on disk may hold bytes that are no text."""
    return os.fsencode(Path(name_of(source)).name).decode(errors="replace")[-255:] or "stream"


async def _tell(listener: Listener[T] | None, value: T) -> None:
    if listener and inspect.isawaitable(result := listener(value)):
        await result


class Uploader:
    def __init__(
        self,
        client: "AsyncClient",
        transport: Transport,
        on_progress: Listener[UploadProgress] | None,
        limit_bytes_per_s: int | None,
        give_up_after_s: float,
    ) -> None:
        self._client = client
        self._transport = transport
        self._on_progress = on_progress
        self._limit_bytes_per_s = limit_bytes_per_s
        self._patience = Patience(give_up_after_s, self._note_trouble)
        self._progress = UploadProgress("", None)
        self._quickest_s = float("inf")  # about a round trip, as the init is small
        self._target_bytes = min(_FIRST_BODY_BYTES, limit_bytes_per_s or _FIRST_BODY_BYTES)

    async def upload(
        self,
        source: MediaSource,
        filename: str | None,
        file_id: str | None,
        on_created: Listener[File] | None,
        realtime: bool,
    ) -> UploadResult:
        stored = await self._stored(file_id) if file_id else Stored(None, [])
        with Feed(source, stored, realtime) as feed:
            recording = await feed.recording()
            if file_id:
                file = await self._client.get_file(file_id)
            else:
                file = await self._client.create_fragmented_file(filename or filename_of(source))
            await _tell(on_created, file)
            held_bytes = sum(fragment["byte_size"] for fragment in stored.fragments)
            self._progress = UploadProgress(file["id"], recording.byte_size, held_bytes, held_bytes)
            await self._put(path_of("files", file["id"], "init"), recording.init_bytes)
            count, started_s = len(stored.fragments), 0.0
            while body := await feed.take(self._target_bytes, started_s + _LEAST_INTERVAL_S):
                started_s = time.monotonic()
                took_s = await self._put(path_of("files", file["id"], "fragments", count), body)
                self._resize(len(body), took_s)
                count += 1
        sealed = await self._patience.until_done(lambda: self._client.seal_file(file["id"], count))
        if sealed["error"]:
            raise MediaError(f"{name_of(source)}: {sealed['error']['message']}")
        total_bytes, end_ms = sealed["byte_size"], sealed["watermark_ms"]
        await self._report(total_bytes=total_bytes, watermark_ms=end_ms, trouble=None)
        return UploadResult(sealed, recording.warnings)

    async def _stored(self, file_id: str) -> Stored:
        fragments = [each async for each in self._client.iterate_file_fragments(file_id)]
        page = await self._client.list_file_fragments(file_id, limit=1)
        return Stored(page["init_sha256"], fragments)

    def _resize(self, byte_count: int, took_s: float) -> None:
        """A quick request says little of a larger one, so the size at most doubles."""
        aim_s = max(_REQUEST_S, _REQUEST_ROUND_TRIPS * self._quickest_s)
        fitting_bytes = max(int(byte_count / took_s * aim_s), _LEAST_BODY_BYTES)
        if took_s > aim_s or fitting_bytes > self._target_bytes:
            self._target_bytes = min(fitting_bytes, self._target_bytes * 2, _LARGEST_BODY_BYTES)

    async def _put(self, path: str, body: bytes) -> float:
        """Returns how long it took, in seconds."""
        started_s = time.monotonic()
        digest = base64.b64encode((await asyncio.to_thread(hashlib.sha256, body)).digest())
        headers = {
            "Content-Digest": f"sha-256=:{digest.decode()}:",
            "Content-Length": str(len(body)),
            "Content-Type": "application/octet-stream",
        }
        sending = asyncio.create_task(
            self._patience.until_done(lambda: self._attempt(path, headers, body))
        )
        try:
            while not (await asyncio.wait([sending], timeout=_PROGRESS_EVERY_S))[0]:
                await self._report()
        finally:
            sending.cancel()
        receipt, byte_count = sending.result(), self._progress.acknowledged_bytes + len(body)
        took_s = time.monotonic() - started_s
        self._quickest_s = min(self._quickest_s, took_s)
        await self._report(
            sent_bytes=byte_count,
            acknowledged_bytes=byte_count,
            fragment_count=receipt["next_fragment"],
            watermark_ms=receipt["watermark_ms"],
            trouble=None,
        )
        return took_s

    async def _attempt(self, path: str, headers: dict[str, str], body: bytes) -> FragmentReceipt:
        try:
            # aiohttp times only the answer, and a dead link can block a write for many minutes.
            async with asyncio.timeout(SILENCE_LIMIT_S) as silence:
                chunks = self._chunks(body, silence)
                receipt: FragmentReceipt = await self._transport.call(
                    "PUT", path, headers=headers, body=chunks
                )
        except TimeoutError as error:
            raise self._transport.unreachable(error) from error
        return receipt

    async def _chunks(self, body: bytes, silence: asyncio.Timeout) -> AsyncIterator[bytes]:
        loop, limit = asyncio.get_running_loop(), self._limit_bytes_per_s
        # Small where the link is slow, so that each one that leaves shows the link to be alive.
        step = max(1, min(_CHUNK_BYTES, self._target_bytes // 8, limit or _CHUNK_BYTES))
        started_s = loop.time()
        for start in range(0, len(body), step):
            end = min(start + step, len(body))
            if limit:
                await asyncio.sleep(started_s + end / limit - loop.time())
            silence.reschedule(loop.time() + SILENCE_LIMIT_S)
            yield body[start:end]
            sent_bytes = self._progress.acknowledged_bytes + end
            self._progress = replace(self._progress, sent_bytes=sent_bytes)

    def _note_trouble(self, trouble: Trouble) -> None:
        self._progress = replace(self._progress, trouble=str(trouble))

    async def _report(self, **changes: Any) -> None:
        self._progress = replace(self._progress, **changes)
        await _tell(self._on_progress, self._progress)
