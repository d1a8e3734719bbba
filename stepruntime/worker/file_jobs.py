"""Gives a decoder process a stored file's tracks, and the samples that it asks for."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from fragline.mp4.movie import TrackKind
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import Job, TrackJob, WantBlob, WantSegments
from store.database.schema import FileRow
from store.files.model import timeline_of
from store.media.segments import read_segments, seek
from store.store import Store


async def track_job(
    store: Store,
    file: FileRow,
    kind: TrackKind,
    from_ms: int | None = None,
    keyframes_back: int = 1,
    track_id: int | None = None,
) -> TrackJob | None:
    """Return the file's first track of that kind, or this one, unless it has nothing to decode."""
    movie, timeline = await store.media.movie(file), timeline_of(file)
    if (track := movie.first(kind) if track_id is None else movie.tracks[track_id]) is None:
        return None
    state, clock, first = timeline.tracks[track.id], timeline.clock(track.id), 0
    # A stalled track may have nothing to start from yet. What it brings later is late media.
    if not (state.has_keyframe or (timeline.is_sealed and state.sample_count)):
        return None
    if from_ms is not None:
        place = (file.id, track.id, clock.last_tick_by(from_ms), keyframes_back)
        first = await store.database.read_inline(seek, *place)
    numbers = range(first, state.segment_count)
    return TrackJob(movie, track, clock, state.least_composition_offset, numbers, file.id)


async def run_on_files(
    pool: DecoderPool,
    store: Store,
    job: Job,
    keep: Callable[[object], Awaitable[None]] | None = None,
) -> list[Any]:
    """Run a job that reads stored files, and return its results. `keep` gets its other messages."""
    async with AsyncExitStack() as lent:

        async def answer(question: object) -> object:
            await lent.aclose()
            match question:
                case WantSegments():
                    return await store.database.read_inline(read_segments, *question)
                case WantBlob(item):
                    return str(await lent.enter_async_context(store.media.verified.local(item)))
            if keep:
                await keep(question)
            return None

        return (await pool.run(job, answer)).results
