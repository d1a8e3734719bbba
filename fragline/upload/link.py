"""An upload's use of a bad link: bodies that are paced, watched for silence, and sent again."""

import asyncio
import base64
import hashlib
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import aiohttp

from fragline.client.transport import Backoff, Transport, Trouble, is_over_limit
from fragline.errors import PipelineApiError
from fragline.upload.pace import Pace

T = TypeVar("T")
Listener = Callable[[T], object]  # what it returns is awaited, if it can be

PROGRESS_EVERY_S = 0.2
FIRST_SILENCE_S = 20.0
_LONGEST_SILENCE_S = 640.0
_CHUNK_BYTES = 256 << 10


@dataclass(frozen=True)
class UploadProgress:
    file_id: str
    total_bytes: int | None  # None from a pipe
    sent_bytes: int = 0
    acknowledged_bytes: int = 0
    fragment_count: int = 0
    watermark_ms: int = 0
    trouble: str | None = None  # why a request is being tried again


async def tell(listener: Listener[T] | None, value: T) -> None:
    if listener and inspect.isawaitable(result := listener(value)):
        await result


async def base64_sha256(body: bytes) -> str:
    return base64.b64encode((await asyncio.to_thread(hashlib.sha256, body)).digest()).decode()


@dataclass
class Request:
    """One body, over all its attempts."""

    sent_bytes: int = 0
    silence_s: float = 0  # how long it may show no sign of life


class Uplink:
    def __init__(
        self,
        transport: Transport,
        on_progress: Listener[UploadProgress] | None,
        limit_bytes_per_s: int | None,
        give_up_after_s: float,
    ) -> None:
        self.transport = transport
        self.pace = Pace(limit_bytes_per_s)
        self.progress = UploadProgress("", None)
        self.give_way: Callable[[], Awaitable[None]] | None = None  # awaited before each body
        self._on_progress = on_progress
        self._limit_bytes_per_s = limit_bytes_per_s
        self._give_up_after_s = give_up_after_s
        self._free_at_s = 0.0  # when the limit on the rate allows more
        self._delivered_bytes = 0

    async def with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        return await Backoff(self._give_up_after_s, self._note_trouble).until_done(attempt)

    async def deliver(self, byte_count: int, attempt: Callable[[], Awaitable[T]]) -> T:
        if self.give_way:
            await self.give_way()
        started_s, delivered_before = time.monotonic(), self._delivered_bytes
        answer = await self.with_retries(attempt)
        self._delivered_bytes += byte_count
        self.pace.note(self._delivered_bytes - delivered_before, time.monotonic() - started_s)
        self.progress = replace(self.progress, trouble=None)
        return answer

    @asynccontextmanager
    async def send(
        self, request: Request, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Make one attempt at a request, and give it up if the link goes silent."""
        # One attempt. aiohttp times only the answer, and a dead link can block a write.
        request.silence_s = request.silence_s or FIRST_SILENCE_S
        headers = {**headers, "Content-Length": str(len(body))}
        try:
            async with asyncio.timeout(request.silence_s) as silence:
                # With a stream of no bytes, aiohttp logs a traceback if the connection has closed.
                chunks = self._chunks(request, body, silence) if body else None
                async with self.transport.open(method, path, None, headers, chunks) as response:
                    yield response
        except TimeoutError as error:
            # Buffers on the way may hold more than a very slow link carries in that time.
            request.silence_s = min(2 * request.silence_s, _LONGEST_SILENCE_S)
            raise self.transport.unreachable(error) from error

    async def report(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        await tell(self._on_progress, self.progress)

    async def reporting(self, work: Awaitable[T], request: Request | None = None) -> T:
        """Wait for it, and keep the listener informed."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=PROGRESS_EVERY_S))[0]:
                on_its_way = request.sent_bytes if request else 0
                await self.report(sent_bytes=self.progress.acknowledged_bytes + on_its_way)
        finally:
            task.cancel()
        return task.result()

    async def _chunks(
        self, request: Request, body: bytes, silence: asyncio.Timeout
    ) -> AsyncIterator[bytes]:
        loop, limit = asyncio.get_running_loop(), self._limit_bytes_per_s
        # Small where the link is slow, so that each one that leaves shows the link to be alive.
        step = max(1, min(_CHUNK_BYTES, self.pace.budget_bytes // 8, (limit or 1 << 30) // 8))
        for start in range(0, len(body), step):
            chunk = body[start : start + step]
            if limit:
                # A sleep that overran is made up for, and a long pause earns no burst.
                self._free_at_s = max(self._free_at_s, loop.time() - 0.05) + len(chunk) / limit
                await asyncio.sleep(self._free_at_s - loop.time())
            silence.reschedule(loop.time() + request.silence_s)
            yield chunk
            request.sent_bytes = start + len(chunk)

    async def _note_trouble(self, trouble: Trouble) -> None:
        if not self.transport.has_connected:
            raise trouble  # the address may well be wrong
        self.progress = replace(self.progress, trouble=str(trouble))
        is_full = isinstance(trouble, PipelineApiError) and trouble.code == "storage_full"
        if is_full or is_over_limit(trouble):  # the wait may be long, and the file not be made yet
            await self.report()
