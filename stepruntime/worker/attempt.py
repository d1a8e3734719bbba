"""One claim in hand: its tracks, and what its decoder process asks of the store."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from fragline.mp4.movie import TrackKind
from stepruntime.errors import StepError
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import Job, KeepBody, KeepFrames, Models, TrackJob
from stepruntime.worker.file_jobs import run_on_file, track_job
from store.blobs import new_key
from store.database import Transaction, runs_on_loop
from store.media.integrity import sha256_of
from store.runs.results import note_frame_hashes
from store.runs.tasks import Claim, StoredFrames, Task, add_frames
from store.store import Store

_MOST_FRAMES_ON_LOOP = 100

KeepsBodies = Callable[[bytes], Awaitable[None]]


@dataclass(frozen=True)
class WorkerContext:
    """What all of a worker's attempts share."""

    store: Store
    pool: DecoderPool
    models: Models
    api_url: Callable[[], Awaitable[str]]


@dataclass(frozen=True)
class Attempt:
    context: WorkerContext
    claim: Claim

    @property
    def task(self) -> Task:
        return self.claim.tasks[0]

    async def track(
        self, kind: TrackKind, from_ms: int | None = None, keyframes_back: int = 1
    ) -> TrackJob | None:
        """Return the first track of that kind, unless it has nothing to decode."""
        return await track_job(self.context.store, self.claim.file, kind, from_ms, keyframes_back)

    async def results(self, job: Job, keep_body: KeepsBodies | None = None) -> list[Any]:
        """Run a job, and return a result for each task, which may be a `StepError`."""

        async def keep(question: object) -> None:
            match question:
                case KeepFrames():
                    await self._keep_frames(question)
                case KeepBody(data) if keep_body:
                    await keep_body(data)

        return await run_on_file(
            self.context.pool, self.context.store, self.claim.file.id, job, keep
        )

    async def result(self, job: Job, keep_body: KeepsBodies | None = None) -> Any:
        (result,) = await self.results(job, keep_body)
        if isinstance(result, StepError):
            raise result
        return result

    async def _keep_frames(self, batch: KeepFrames) -> None:
        store = self.context.store
        offsets = accumulate((len(jpeg.data) for jpeg in batch.jpegs), initial=0)
        places = [
            (t_ms, jpeg.pts_ms, offset, len(jpeg.data))
            for jpeg, offset in zip(batch.jpegs, offsets, strict=False)
            for t_ms in jpeg.times_ms
        ]
        await store.database.room.wait(sum(len(jpeg.data) for jpeg in batch.jpegs))
        stored = StoredFrames(new_key(self.claim.file.id), store.database.clock(), places)
        await store.blobs.put(stored.blob_key, [jpeg.data for jpeg in batch.jpegs])
        lease = self.claim.tasks[batch.step_number].lease
        hashes = await asyncio.to_thread(_hashes_by_time, batch)

        def commit(tx: Transaction) -> bool:
            if is_held := add_frames(tx, lease, stored):
                note_frame_hashes(tx, lease.step_id, stored.blob_key, hashes)
            return is_held

        if not await store.database.write(
            runs_on_loop(commit) if len(places) <= _MOST_FRAMES_ON_LOOP else commit
        ):
            await store.blobs.delete([stored.blob_key])


def _hashes_by_time(batch: KeepFrames) -> dict[int, str]:
    hashed = ((jpeg.times_ms, sha256_of(jpeg.data)) for jpeg in batch.jpegs)
    return {t_ms: sha256 for times_ms, sha256 in hashed for t_ms in times_ms}
