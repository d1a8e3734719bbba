"""Reads the samples that hold telemetry, from wherever their bytes are."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

from fragline.mp4.movie import Movie, Track
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import Fragment, Init, SampleGroup
from store.telemetry import formats
from store.telemetry.findings import Findings, TrackTime
from store.telemetry.formats import Format, tesla

Read = Callable[[int, int], Awaitable[bytes]]  # an offset and a size

_LARGEST_SAMPLE_BYTES = 1 << 20
_HELD_BYTES = 4 << 20
_PICTURES_PER_S = 10  # that are read


class _Sample(NamedTuple):
    time: TrackTime
    formats: Sequence[Format]
    duration_ms: int
    offset: int
    size: int


def formats_of(track: Track) -> Sequence[Format]:
    return () if track.is_media else formats.IN_TRACKS.get(track.entries[0].tag, ())


async def in_body(verified: Init | Fragment, movie: Movie | None, read: Read) -> Findings:
    """Return what an init holds, or a fragment of that movie."""
    found = Findings()
    if isinstance(verified, Init):
        await asyncio.to_thread(found.add_moov, verified.moov)
        await add_samples(found, [(run, 0) for run in verified.samples.runs], verified.movie, read)
    elif movie:
        placed = [(run, _base_of(run, group)) for group in verified.groups for run in group.runs]
        await add_samples(found, placed, movie, read)
    return found


def _base_of(run: TrackRun, group: SampleGroup) -> int:
    """Return the offset that a run gives the body's first byte."""
    if not run.is_absolute:
        return 0
    # Where the body will lie is not known yet, but the first sample opens the `mdat`.
    return min(each.span.start for each in group.runs if each.is_absolute) - group.box.end - 8


async def add_samples(
    found: Findings,
    runs: Sequence[tuple[TrackRun, int]],
    movie: Movie,
    read: Read,
    looks_at_pictures: bool = True,
) -> None:
    """Add what these runs hold. Each comes with what to take from its offsets."""
    held, held_bytes = list[tuple[_Sample, bytes]](), 0
    for number, (run, base) in enumerate(runs):
        track = movie.tracks[run.track_id]
        if not (known := formats_of(track)) and looks_at_pictures and track.codec == "h264":
            head = await read(run.offsets[0] - base, min(run.sizes[0], tesla.PICTURE_HEAD_BYTES))
            known = formats.IN_PICTURES if tesla.has_message(head) else ()
        if not known:
            continue
        later = (each for each, _ in runs[number:] if each.track_id == track.id)
        start = (
            -sum(sum(r.durations) for r in later) if run.decode_time is None else run.decode_time
        )
        for sample in _samples_of(run, start, track, known):
            held.append((sample, await read(sample.offset - base, sample.size)))
            if (held_bytes := held_bytes + sample.size) > _HELD_BYTES:
                await asyncio.to_thread(_add, found, held)
                held, held_bytes = [], 0
    if held:
        await asyncio.to_thread(_add, found, held)


def _samples_of(
    run: TrackRun, start: int, track: Track, known: Sequence[Format]
) -> Iterator[_Sample]:
    timed = zip(run.presentation_times(start), run.durations, run.offsets, run.sizes, strict=True)
    last_tenth = None
    for ticks, duration, offset, size in sorted(timed):
        if track.is_media:
            tenth, size = (
                ticks * _PICTURES_PER_S // track.timescale,
                min(size, tesla.PICTURE_HEAD_BYTES),
            )
            is_wanted, last_tenth = tenth != last_tenth, tenth
        else:
            is_wanted = 2 < size <= _LARGEST_SAMPLE_BYTES  # an empty cue is only its length
        if is_wanted:
            time = TrackTime(track.id, ticks, run.decode_time is None)
            yield _Sample(time, known, duration * 1000 // track.timescale, offset, size)


def _add(found: Findings, samples: list[tuple[_Sample, bytes]]) -> None:
    for sample, data in samples:
        if readings := formats.read(sample.formats, data, sample.duration_ms):
            found.timed.append((sample.time, readings))
