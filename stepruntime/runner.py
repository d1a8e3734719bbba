"""Runs claimed tasks, and serves the decoder process what it asks of the store."""

import logging
from contextlib import AsyncExitStack
from itertools import accumulate

from fragline.mp4.movie import Track
from fragline.outputs import Output
from fragline.timeline import Timeline
from stepruntime.errors import StepError
from stepruntime.messages import KeepFrames, VideoJob, WantBlob, WantSegments
from stepruntime.pool import DecoderPool
from stepruntime.steps import KEYFRAMES_BACK, output_without_video
from stepruntime.steps.probe import probe
from store.blobs import new_key
from store.errors import BlobMissingError, StoreUnavailableError
from store.segments import read_segments, seek
from store.store import Store
from store.tasks import Claim, Outcome, Report, StoredFrames, add_frames

log = logging.getLogger(__name__)

_FIRST_PAGE_SEGMENTS = 16


async def run_claim(store: Store, pool: DecoderPool, claim: Claim) -> list[Report]:
    """One report for each task. Trouble with the store is no fault of theirs, and is raised."""
    results: list[Output | StepError]
    try:
        if claim.tasks[0].step.type == "probe":
            results = [probe(claim.file)]
        else:
            results = await _look_at_video(store, pool, claim)
    except StoreUnavailableError:
        raise
    except Exception as error:
        results = [_as_step_error(error)] * len(claim.tasks)
    return [_report(result) for result in results]


def _as_step_error(error: Exception) -> StepError:
    if isinstance(error, StepError):
        return error
    if isinstance(error, BlobMissingError):
        return StepError("media_missing", str(error))
    log.error("A step failed", exc_info=error)
    return StepError("internal_error", "The server's log has the cause.", may_retry=True)


def _report(result: Output | StepError) -> Report:
    if not isinstance(result, StepError):
        return Report(Outcome.SUCCEEDED, result)
    outcome = Outcome.MAY_RETRY if result.may_retry else Outcome.FAILED
    return Report(outcome, error={"code": result.code, "message": result.message})


async def _look_at_video(store: Store, pool: DecoderPool, claim: Claim) -> list[Output | StepError]:
    movie, timeline = await store.media.movie(claim.file), Timeline.load(claim.file.timeline)
    steps = [(task.step.type, task.step.options) for task in claim.tasks]
    track = movie.first("video")
    state = timeline.tracks[track.id] if track else None
    # A stalled track may have nothing to start from yet. What it brings later is late media.
    if (
        not track
        or not state
        or not (state.has_keyframe or (timeline.is_sealed and state.sample_count))
    ):
        return [output_without_video(*step) for step in steps]
    clock, core = (
        timeline.clock(track.id),
        (claim.tasks[0].lease.core_start_ms, claim.tasks[0].end_ms),
    )
    back = max(KEYFRAMES_BACK[step_type] for step_type, _ in steps)
    first = await store.database.read(
        seek, claim.file.id, track.id, clock.last_tick_by(core[0]), back
    )
    job = VideoJob(movie, track, clock, state.least_composition_offset, core, first, steps)
    async with AsyncExitStack() as lent:
        answers = _Answers(store, claim, track, range(first, state.segment_count), lent)
        return (await pool.run(job, answers.to)).results


class _Answers:
    def __init__(
        self, store: Store, claim: Claim, track: Track, numbers: range, lent: AsyncExitStack
    ) -> None:
        self._store = store
        self._claim = claim
        self._track = track
        self._numbers = numbers
        self._lent = lent

    async def to(self, question: object) -> object:
        await self._lent.aclose()
        match question:
            case WantSegments(first):
                # Pages grow, as most windows need only a few segments.
                count = max(_FIRST_PAGE_SEGMENTS, first - self._numbers.start)
                end = min(first + count, self._numbers.stop)
                place = (self._claim.file.id, self._track.id, first, end)
                return await self._store.database.read(read_segments, *place)
            case WantBlob(key):
                return str(await self._lent.enter_async_context(self._store.blobs.local(key)))
            case KeepFrames():
                await self._keep(question)
        return None

    async def _keep(self, batch: KeepFrames) -> None:
        offsets = accumulate((len(jpeg.data) for jpeg in batch.jpegs), initial=0)
        places = [
            (t_ms, jpeg.pts_ms, offset, len(jpeg.data))
            for jpeg, offset in zip(batch.jpegs, offsets, strict=False)
            for t_ms in jpeg.times_ms
        ]
        stored = StoredFrames(new_key(self._claim.file.id), self._store.database.clock(), places)
        await self._store.blobs.put(stored.blob_key, [jpeg.data for jpeg in batch.jpegs])
        lease = self._claim.tasks[batch.step_number].lease
        if not await self._store.database.write(add_frames, lease, stored):
            await self._store.blobs.delete([stored.blob_key])
