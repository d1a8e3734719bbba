"""Gives a decoder process a stored file's tracks, and the samples that it asks for."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from fragline.definitions import Step
from fragline.mp4.movie import TrackKind
from fragline.spans import Span
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import (
    FunctionJob,
    Job,
    Models,
    TrackJob,
    VideoJob,
    WantBlob,
    WantSegments,
)
from store.blobs import Blobs, Extent
from store.database.schema import FileRow
from store.files.model import timeline_of
from store.media.samples import Segment
from store.media.segments import read_segments, seek
from store.store import Store

_MOST_AHEAD = 8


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


async def video_job(
    store: Store,
    models: Models,
    file: FileRow,
    steps: Sequence[Step],
    core: Span,
    calls: Mapping[int, FunctionJob] = {},
) -> VideoJob | None:
    """Return one pass over a span for all these steps, unless there is no video to decode."""
    starts_ms = [core[0] - step.traits.lead_ms for step in steps]
    from_ms = min(starts_ms + [call.span[0] for call in calls.values()])
    back = max(step.traits.keyframes_back for step in steps)
    video = await track_job(store, file, "video", from_ms, back)
    asked, is_window = [(step.type, step.options) for step in steps], steps[0].shape is not None
    return video and VideoJob(video, core, asked, models, is_window, dict(calls))


class _ReadAhead:
    """Fetches further ahead with each item that a job reads, so a short job wastes little."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._listed: list[Extent] = []
        self._read_count = 0

    def expect(self, segments: Sequence[Segment]) -> None:
        self._listed = [*dict.fromkeys(it.item.extent for each in segments for it in each.holders)]

    def note_read(self, extent: Extent) -> None:
        if extent in self._listed:
            first = self._listed.index(extent) + 1
            self._blobs.prefetch(self._listed[first : first + min(self._read_count, _MOST_AHEAD)])
        self._read_count += 1


async def run_on_files(
    pool: DecoderPool,
    store: Store,
    job: Job,
    keep: Callable[[object], Awaitable[None]] | None = None,
) -> list[Any]:
    """Run a job that reads stored files, and return its results. `keep` gets its other messages."""
    ahead = _ReadAhead(store.blobs)
    async with AsyncExitStack() as lent:

        async def answer(question: object) -> object:
            await lent.aclose()
            match question:
                case WantSegments():
                    segments = await store.database.read_inline(read_segments, *question)
                    ahead.expect(segments)
                    return segments
                case WantBlob(item):
                    ahead.note_read(item.extent)
                    return str(await lent.enter_async_context(store.media.verified.local(item)))
            if keep:
                await keep(question)
            return None

        return (await pool.run(job, answer)).results
