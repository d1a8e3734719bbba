"""One claim in hand: its tracks, and what its decoder process asks of the store."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from fragline.mp4.movie import TrackKind
from stepruntime.errors import StepError
from stepruntime.process.pool import DecoderPool, ProcessLostError
from stepruntime.process.protocol import Calling, Job, KeepBody, KeepFrames, Models, TrackJob
from stepruntime.worker.file_jobs import run_on_files, track_job
from stepruntime.worker.functions import Offer
from stepruntime.worker.head_starts import HeadStarts
from store.database import Transaction, runs_on_loop
from store.runs.tasks import Claim, FramePlace, StoredFrames, Task, add_frames
from store.store import Store

_MOST_FRAMES_ON_LOOP = 100

KeepsBodies = Callable[[bytes], Awaitable[None]]


class FunctionLostError(Exception):
    """Its process ended while a function had it. The arguments are a task's number, and why."""


@dataclass(frozen=True)
class WorkerContext:
    """What all of a worker's attempts share."""

    store: Store
    pool: DecoderPool
    models: Models
    api_url: Callable[[], Awaitable[str]]
    offer: Offer
    head_starts: HeadStarts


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
        calling: int | None = None

        async def keep(question: object) -> None:
            nonlocal calling
            match question:
                case Calling():
                    calling = question.step_number
                case KeepFrames():
                    await self.keep_frames(question)
                case KeepBody(data) if keep_body:
                    await keep_body(data)

        try:
            return await run_on_files(self.context.pool, self.context.store, job, keep)
        except ProcessLostError as error:
            if calling is None:
                raise
            raise FunctionLostError(
                calling, error.message.replace("decoder", "function's")
            ) from None

    async def result(self, job: Job, keep_body: KeepsBodies | None = None) -> Any:
        (result,) = await self.results(job, keep_body)
        if isinstance(result, StepError):
            raise result
        return result

    async def keep_frames(self, batch: KeepFrames) -> None:
        store = self.context.store
        await store.database.room.wait(sum(len(jpeg.data) for jpeg in batch.jpegs))
        places = await asyncio.to_thread(_places_of, batch)
        lease, now_ms = self.claim.tasks[batch.step_number].lease, store.database.clock()
        jpegs = [jpeg.data for jpeg in batch.jpegs]
        extent = await store.blobs.append(self.claim.file.id, lease.step_id, jpegs, now_ms)

        def commit(tx: Transaction) -> bool:
            return add_frames(tx, lease, StoredFrames(extent, now_ms, places))

        is_small = len(places) <= _MOST_FRAMES_ON_LOOP
        if not await store.commit([extent], runs_on_loop(commit) if is_small else commit):
            await store.discard([extent])


def _places_of(batch: KeepFrames) -> list[FramePlace]:
    places, offset = list[FramePlace](), 0
    for jpeg in batch.jpegs:
        stored = (jpeg.pts_ms, offset, len(jpeg.data), hashlib.sha256(jpeg.data).hexdigest())
        places += (FramePlace(t_ms, *stored) for t_ms in jpeg.times_ms)
        offset += len(jpeg.data)
    return places
