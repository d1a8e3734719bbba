"""A span of a file as an ordinary MP4, by stream copy.

It starts at the keyframe before the span, and an edit list hides what lies outside.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.movie import Edits, Movie, Track
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.write import PlainTrack, plain_header
from fragline.spans import Span
from fragline.timeline import Timeline
from store.database.schema import FileRow
from store.files.model import timeline_of
from store.media.reader import Media, Piece, slices_of
from store.media.samples import Segment, Slice
from store.media.segments import seek
from store.media.tracks import Rendition

MAX_CLIP_SAMPLES = 1_000_000
_AUDIO_LEAD_MS = 80  # audio codecs need a little of what came before
_MAX_DURATION = (1 << 31) - 1


class _Stored(NamedTuple):
    decode_time: int
    start: int
    sample: Sample
    segment: Segment


async def clip(media: Media, file: FileRow, span: Span) -> Rendition:
    movie, timeline = await media.movie(file), timeline_of(file)
    span = (span[0], min(span[1], timeline.end_ms))
    kept: dict[int, list[_Stored]] = {}
    if timeline.zero is not None and span[0] < span[1]:
        for track in movie.tracks.values():
            if track.is_media:
                room = MAX_CLIP_SAMPLES - sum(map(len, kept.values()))
                kept[track.id] = await _gather(media, file.id, movie, timeline, track, span, room)
    if not any(kept.values()):
        raise Refusal("media_not_found")
    header, slices = await asyncio.to_thread(_lay_out, movie, timeline, kept, span)

    async def pieces() -> AsyncIterator[Piece]:
        yield header
        for piece in slices:
            yield piece

    size = len(header) + sum(piece.size for piece in slices)
    return Rendition(size, lambda offset, count: media.read(pieces(), offset, count))


async def picture_times_ms(media: Media, file: FileRow, span: Span) -> list[int]:
    """Return when each picture of the span starts, in order."""
    movie, timeline = await media.movie(file), timeline_of(file)
    track = next((each for each in movie.tracks.values() if each.kind == "video"), None)
    span = (span[0], min(span[1], timeline.end_ms))
    if track is None or timeline.zero is None or span[0] >= span[1]:
        return []
    stored = await _gather(media, file.id, movie, timeline, track, span, MAX_CLIP_SAMPLES)
    to_ms = timeline.clock(track.id).to_ms
    shown = timeline.tracks[track.id].shown_ticks
    times_ms = {to_ms(each.start) for each in stored if each.start in shown}
    return sorted(ms for ms in times_ms if span[0] <= ms < span[1])


async def _gather(
    media: Media,
    file_id: str,
    movie: Movie,
    timeline: Timeline,
    track: Track,
    span: Span,
    room: int,
) -> list[_Stored]:
    clock, state = timeline.clock(track.id), timeline.tracks[track.id]
    lead_ms = _AUDIO_LEAD_MS if track.kind == "audio" else 0
    # A time within half a millisecond of the start is at the start, as windows count it.
    half_ms = track.timescale // 2000
    from_tick = clock.last_tick_by(span[0] - lead_ms) + half_ms
    shown = state.shown_ticks
    last_tick = clock.last_tick_by(span[1]) - half_ms
    last_tick = min(last_tick - (clock.to_ms(last_tick) >= span[1]), shown.stop - 1)
    if not shown or last_tick < shown.start or from_tick >= shown.stop:
        return []
    first = await media.database.read(seek, file_id, track.id, from_tick)
    found: list[_Stored] = []
    async for segment in media.segments(file_id, track.id, range(first, state.segment_count)):
        if segment.decode_time + state.least_composition_offset > last_tick:
            break
        if len(found) + segment.sample_count > room:
            message = f"A clip holds at most {MAX_CLIP_SAMPLES} samples. Ask for a shorter span."
            raise Refusal("too_large", message)
        found += await asyncio.to_thread(_stored, await media.run_of(segment, movie), segment)
    return await asyncio.to_thread(_trim, found, from_tick, last_tick)


def _stored(run: TrackRun, segment: Segment) -> list[_Stored]:
    decode_times = accumulate(run.durations, initial=segment.decode_time)
    return [
        _Stored(decode_time, decode_time + sample.composition_offset, sample, segment)
        for decode_time, sample in zip(decode_times, run.samples(), strict=False)
    ]


def _trim(found: list[_Stored], from_tick: int, last_tick: int) -> list[_Stored]:
    """Return the samples from the keyframe that the span needs to the last one that it shows."""
    keyframes = [n for n, each in enumerate(found) if each.sample.is_keyframe]
    shown = [
        n
        for n, each in enumerate(found)
        if each.start <= last_tick and each.start + each.sample.duration >= from_tick
    ]
    if not keyframes or not shown:
        return []
    first = max((n for n in keyframes if found[n].start <= from_tick), default=keyframes[0])
    return found[first : shown[-1] + 1]


def _lay_out(
    movie: Movie, timeline: Timeline, kept: dict[int, list[_Stored]], span: Span
) -> tuple[bytes, list[Slice]]:
    """Lay out all tracks' chunks in time order, so a player can start before the end has come."""
    chunks = [
        (timeline.clock(track_id).to_ms(segment.decode_time), track_id, segment, list(alike))
        for track_id, stored in kept.items()
        for segment, alike in groupby(_without_jumps(stored), lambda each: each.segment)
    ]
    runs: dict[int, dict[int, TrackRun]] = {track_id: {} for track_id in kept}
    slices: list[Slice] = []
    data_bytes = 0
    for _, track_id, segment, alike in sorted(chunks, key=lambda chunk: chunk[:3]):
        run = TrackRun.of(track_id, None, (each.sample for each in alike))
        slices += slices_of(segment, run)
        run.offsets = [data_bytes]
        data_bytes += sum(run.sizes)
        runs[track_id][segment.number] = run
    tracks = [
        _plain(movie.tracks[track_id], timeline, stored, runs[track_id], span)
        for track_id, stored in kept.items()
        if stored
    ]
    return plain_header(tracks, 1000, data_bytes), slices


def _without_jumps(stored: list[_Stored]) -> list[_Stored]:
    """Let durations take up gaps and overlaps, as a plain MP4 cannot state decode times."""
    adjusted, decode_time = [], stored[0].decode_time if stored else 0
    for each, following in pairwise(stored):
        duration = min(max(following.decode_time - decode_time, 1), _MAX_DURATION)
        adjusted.append(each._replace(sample=each.sample._replace(duration=duration)))
        decode_time += duration
    return adjusted + stored[-1:]


def _plain(
    track: Track, timeline: Timeline, stored: list[_Stored], runs: dict[int, TrackRun], span: Span
) -> PlainTrack:
    clock = timeline.clock(track.id)
    start_tick, end_tick = map(clock.last_tick_by, span)
    shown = timeline.tracks[track.id].shown_ticks
    shown_from = max(start_tick, shown.start, min(each.start for each in stored))
    shown_until = min(
        end_tick, shown.stop, max(each.start + each.sample.duration for each in stored)
    )
    edits = Edits(
        Fraction(shown_from - start_tick, track.timescale),
        max(0, shown_from - stored[0].decode_time),
    )
    shown_s = Fraction(max(shown_until - shown_from, 0), track.timescale)
    # Overlaps can put a track's chunks out of time order; its tables need them in its own.
    in_order = [runs[number] for number in sorted(runs)]
    return PlainTrack(replace(track, edits=edits), in_order, shown_s)
