"""Makes proxies on request, a few at a time, and keeps the latest in memory for a minute.

A player reads one proxy in several ranges, which is why they are kept. Nothing is stored, so a
deletion or a backup has nothing more to cover.
"""

import asyncio
from collections import Counter
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.spans import Span
from stepruntime.errors import StepError
from stepruntime.process.cores import core_count
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import AUDIO_LEAD_MS, AacJob, Job, ProxyJob, ThumbnailJob
from stepruntime.worker.file_jobs import run_on_files, track_job
from store.database.schema import FileRow
from store.files.model import timeline_of
from store.media.playback.track import AacFrames
from store.store import Store

MAX_PROXY_MS = 10_000
MAX_UNFINISHED_FOR_AN_ORG = 16

_KEPT_S = 60
_AAC_LEAD_MS = 500  # for the frames that the encoder hears first, at the lowest rate
_MAX_KEPT_BYTES = 128 << 20


class Thumbnail(NamedTuple):
    t_ms: int
    max_width: int
    kind: str = "thumbnail"  # as a key, it must not equal a span


_Wanted = Span | AacFrames | Thumbnail


class _Key(NamedTuple):
    file_id: str
    fragment_count: int  # late media may change a span
    wanted: _Wanted


class ProxyMaker:
    def __init__(self, store: Store) -> None:
        self._store, self._pool = store, DecoderPool()
        self._slots = asyncio.Semaphore(core_count())
        self._unfinished: dict[_Key, asyncio.Task[list[bytes]]] = {}
        self._unfinished_by_org = Counter[str]()
        self._kept: dict[_Key, list[bytes]] = {}  # the oldest first
        self._expiries: set[asyncio.Task[None]] = set()

    async def proxy(self, file: FileRow, span: Span) -> bytes:
        """Return the proxy of as much of the span as the file has."""
        timeline = timeline_of(file)
        span = (span[0], min(span[1], timeline.end_ms))
        if timeline.zero is None or span[0] >= span[1]:
            raise Refusal("media_not_found")
        if span[1] - span[0] > MAX_PROXY_MS:
            message = f"A proxy lasts at most {MAX_PROXY_MS} ms. Ask for a shorter span."
            raise Refusal("too_large", message)
        return b"".join(await self._made(file, span))

    async def aac_frames(self, file: FileRow, wanted: AacFrames) -> list[bytes]:
        return await self._made(file, wanted)

    async def thumbnail(self, file: FileRow, wanted: Thumbnail) -> bytes:
        if wanted.t_ms > timeline_of(file).end_ms:
            raise Refusal("media_not_found", "The file does not reach that time.")
        return b"".join(await self._made(file, wanted))

    async def _made(self, file: FileRow, wanted: _Wanted) -> list[bytes]:
        key = _Key(file.id, file.fragment_count, wanted)
        if key in self._kept:
            return self._kept[key]
        # Others may wait for the same proxy, so one who leaves must not cancel it.
        return await asyncio.shield(self._unfinished.get(key) or self._begin(file, key))

    async def close(self) -> None:
        while tasks := [*self._unfinished.values(), *self._expiries]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self._pool.close()

    def _begin(self, file: FileRow, key: _Key) -> asyncio.Task[list[bytes]]:
        if self._unfinished_by_org[file.org_id] >= MAX_UNFINISHED_FOR_AN_ORG:
            message = f"{MAX_UNFINISHED_FOR_AN_ORG} proxies are being made for you already."
            raise Refusal("rate_limited", message, retry_after_s=1)

        def finish(task: asyncio.Task[list[bytes]]) -> None:
            del self._unfinished[key]
            self._unfinished_by_org -= Counter([file.org_id])
            if not task.cancelled() and not task.exception():
                self._keep(key, task.result())
            self._expiries.add(expiry := asyncio.create_task(self._expire(key)))
            expiry.add_done_callback(self._expiries.discard)

        self._unfinished_by_org[file.org_id] += 1
        task = self._unfinished[key] = asyncio.create_task(self._make(file, key.wanted))
        task.add_done_callback(finish)
        return task

    async def _make(self, file: FileRow, wanted: _Wanted) -> list[bytes]:
        async with self._slots:
            job = await self._job_of(file, wanted)
            try:
                (made,) = await run_on_files(self._pool, self._store, job)
            except StepError as error:
                made = error
        if isinstance(made, StepError):
            raise Refusal("proxy_failed", f"The server cannot convert this part. {made.message}")
        return [made] if isinstance(made, bytes) else list(made)

    async def _job_of(self, file: FileRow, wanted: _Wanted) -> Job:
        if isinstance(wanted, AacFrames):
            from_ms = wanted.start * 1000 // wanted.sample_rate - _AAC_LEAD_MS
            if audio := await track_job(self._store, file, "audio", from_ms, 1, wanted.track_id):
                return AacJob(audio, *wanted[1:])
        elif isinstance(wanted, Thumbnail):
            if video := await track_job(self._store, file, "video", wanted.t_ms, keyframes_back=2):
                return ThumbnailJob(video, wanted.t_ms, wanted.max_width)
        else:
            # Two keyframes back, as an open GOP or a gradual refresh needs the GOP before.
            video = await track_job(self._store, file, "video", wanted[0], keyframes_back=2)
            audio = await track_job(self._store, file, "audio", wanted[0] - AUDIO_LEAD_MS)
            if video or audio:
                return ProxyJob(video, audio, wanted)
        raise Refusal("media_not_found")

    def _keep(self, key: _Key, made: list[bytes]) -> None:
        byte_count = sum(sum(map(len, each)) for each in (made, *self._kept.values()))
        while self._kept and byte_count > _MAX_KEPT_BYTES:
            byte_count -= sum(map(len, self._kept.pop(next(iter(self._kept)))))
        self._kept[key] = made

    async def _expire(self, key: _Key) -> None:
        """Forget the proxy in a while. The decoder processes go with the last one."""
        await asyncio.sleep(_KEPT_S)
        self._kept.pop(key, None)
        if not (self._kept or self._unfinished):
            await self._pool.close()
