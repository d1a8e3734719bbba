"""An excerpt of an MP4, ordinary or fragmented, as an ordinary MP4."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.excerpt.plan import Excerpt, NotCuttableError, needed_pictures
from fragline.mp4.boxes import MAX_HEADER_BOX_BYTES, Box, box_at, check_top_level, read_header
from fragline.mp4.cameras import MAX_INDEX_BYTES, by_worth, read_cameras
from fragline.mp4.layout import HEADER_BYTES
from fragline.mp4.moof import read_moof
from fragline.mp4.movie import Edits, Movie, Track
from fragline.mp4.sample_table import read_samples
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.verify import timed_group
from fragline.mp4.write import PlainTrack, plain_header
from fragline.spans import Span
from fragline.timeline import Advance, Timeline, TrackClock
from fragline.upload.length import Read

_TIMESCALE = 1000
_SOUND_LEAD_MS = 50  # a frame of sound builds on the one before
_MOST_BESIDE_BYTES = 1 << 20  # of one stretch that holds no sample, and may hold telemetry
_STRUCTURE = ("ftyp", "styp", "moov", "mdat", "moof", "mfra", "sidx", "prft", "wide")
_PADDING = re.compile(rb"\0{512,}")


class _Timed(NamedTuple):
    sample: Sample
    track_id: int
    decode_time: int

    @property
    def pts(self) -> int:
        return self.decode_time + self.sample.composition_offset


def excerpt_of(read: Read, byte_count: int, span: Span) -> Excerpt:
    boxes = list(_top_level(read, byte_count))
    place = next((box for box in boxes if box.type == "moov"), None)
    if place is None or place.end > byte_count or place.size > MAX_INDEX_BYTES:
        raise NotCuttableError
    moov = box_at(memoryview(read(place.offset, place.size)), place.offset)
    cameras = read_cameras(moov).movies
    movie = replace(cameras[0], tracks={n: t for each in cameras for n, t in each.tracks.items()})
    if movie.has_cuts or not movie.first("video"):
        raise NotCuttableError
    samples, timeline = _samples_of(read, byte_count, boxes, moov, movie)
    tracks = [track for track in by_worth(movie) if samples[track.id]]
    clocks = {track.id: timeline.clock(track.id) for track in tracks}
    chosen = {
        t.id: _pictures(samples[t.id], clocks[t.id], span) for t in tracks if t.kind == "video"
    }
    if not chosen:
        raise NotCuttableError
    zero_s = max(Fraction(0), min(_seconds(clocks[n], own[0].pts) for n, own in chosen.items()))
    end_s = max(
        _seconds(clocks[n], p.pts + p.sample.duration) for n, own in chosen.items() for p in own
    )
    has_more = all(own[-1] is not samples[n][-1] for n, own in chosen.items())
    cut = (round(zero_s * 1000), min(round(end_s * 1000), timeline.end_ms))
    for track in tracks[len(chosen) :]:
        wanted = (cut[0] - _SOUND_LEAD_MS * track.is_media, cut[1])
        chosen[track.id] = list(_within(samples[track.id], clocks[track.id], wanted))
    parts, offsets = _laid_out(read, samples, chosen, None if movie.is_fragmented else boxes)
    plain = [
        _plain(track, chosen[track.id], offsets, clocks[track.id], zero_s, Fraction(cut[1], 1000))
        for track in tracks
        if chosen[track.id]
    ]
    header = plain_header(
        sorted(plain, key=lambda each: each.track.id), _TIMESCALE, sum(map(len, parts))
    )
    return Excerpt("mp4", cut, [header, *parts, *_beside(read, byte_count, boxes)], has_more)


def _top_level(read: Read, byte_count: int) -> Iterator[Box]:
    offset = 0
    while offset < byte_count:
        try:
            if (header := read_header(read(offset, HEADER_BYTES), 0, offset)) is None:
                return
            check_top_level(header, offset)
        except Refusal:  # some cameras append what is no box
            return
        yield (
            box := Box(header.type, offset, header.size or byte_count - offset, header.header_size)
        )
        offset = box.end


def _samples_of(
    read: Read, byte_count: int, boxes: Sequence[Box], moov: Box, movie: Movie
) -> tuple[dict[int, list[_Timed]], Timeline]:
    """Return each track's samples that are in the file, at the times that the server gives them."""
    timeline, samples = Timeline.of(movie), {track_id: list[_Timed]() for track_id in movie.tracks}

    def add(box: Box, runs: list[TrackRun]) -> None:
        timeline.add(timed_group(box, runs, movie), advance := Advance())
        for placed in advance.placements:
            run = runs[placed.run_number].head(placed.sample_count)
            times = accumulate(run.durations, initial=placed.decode_time)
            own = (
                _Timed(each, run.track_id, time)
                for each, time in zip(run.samples(), times, strict=False)
            )
            samples[run.track_id] += own

    listed = []
    for track in movie.tracks.values():
        whole = (s for s in read_samples(moov, track) if s.offset + s.size <= byte_count)
        listed += [
            TrackRun.of(track.id, None, own) for _, own in groupby(whole, lambda s: s.description)
        ]
    add(moov, listed)
    for box in (
        each for each in boxes if each.type == "moof" and each.size <= MAX_HEADER_BOX_BYTES
    ):
        if box.end > byte_count:
            break
        runs = read_moof(moof := box_at(read(box.offset, box.size), box.offset), movie)[0]
        if any(run.span.stop > byte_count for run in runs):  # it is still being written
            break
        add(moof, runs)
    timeline.seal(Advance())
    return samples, timeline


def _seconds(clock: TrackClock, tick: int) -> Fraction:
    return Fraction(tick * clock.scale + clock.offset, clock.rate)


def _pictures(samples: list[_Timed], clock: TrackClock, span: Span) -> list[_Timed]:
    times_ms = [clock.to_ms(each.pts) for each in samples]
    needed = needed_pictures(times_ms, [each.sample.is_keyframe for each in samples], span)
    return samples[needed.start : needed.stop]


def _within(samples: list[_Timed], clock: TrackClock, span: Span) -> Iterator[_Timed]:
    start, end = map(clock.last_tick_by, span)
    return (
        s for s in samples if s.pts < end and (s.pts + s.sample.duration > start or s.pts >= start)
    )


def _laid_out(
    read: Read,
    samples: dict[int, list[_Timed]],
    chosen: dict[int, list[_Timed]],
    boxes: Sequence[Box] | None,
) -> tuple[list[bytes | range], dict[_Timed, int]]:
    """Return the media in its own order, and where each sample lies in that.

    Given an ordinary MP4's `boxes`, what follows a sample is kept, as cameras put GPS there.
    """
    kept = {each for own in chosen.values() for each in own}
    in_order = sorted(each for own in samples.values() for each in own)
    media_end = max((box.end for box in boxes or () if box.type == "mdat"), default=0)
    parts, offsets, size = list[bytes | range](), dict[_Timed, int](), 0
    for each, following in pairwise([*in_order, None]):
        assert each
        start, end = each.sample.offset, each.sample.offset + each.sample.size
        if each in kept:
            offsets[each], size = size, size + end - start
            last = parts[-1] if parts else b""
            goes_on = isinstance(last, range) and last.stop == start
            parts[len(parts) - goes_on :] = [range(start - len(last) * goes_on, end)]
        if boxes and (each in kept or following is None) and end > start:
            between = range(end, following.sample.offset if following else media_end)
            if data := _squeezed(read, between):
                parts.append(data)
                size += len(data)
    return parts, offsets


def _squeezed(read: Read, span: range) -> bytes:
    data = read(span.start, min(len(span), _MOST_BESIDE_BYTES)) if span else b""
    return _PADDING.sub(bytes(512), data) if data.strip(b"\0") else b""


def _beside(read: Read, byte_count: int, boxes: Sequence[Box]) -> Iterator[bytes]:
    """Yield the camera's own boxes and its trailer, which hold the whole recording's telemetry."""
    is_growing = any(box.type == "moof" for box in boxes)
    for box in boxes[: next((n for n, each in enumerate(boxes) if each.type == "moof"), None)]:
        if box.type not in _STRUCTURE and box.end <= byte_count:
            payload = range(box.payload_offset, box.end)
            data = (
                read(payload.start, len(payload)) if len(payload) <= _MOST_BESIDE_BYTES * 4 else b""
            )
            if data.strip(b"\0"):
                yield (8 + len(data)).to_bytes(4) + box.type.encode("latin-1") + data
    if not is_growing and (trailer := _squeezed(read, range(boxes[-1].end, byte_count))):
        yield trailer


def _plain(
    track: Track,
    own: list[_Timed],
    offsets: dict[_Timed, int],
    clock: TrackClock,
    zero_s: Fraction,
    end_s: Fraction,
) -> PlainTrack:
    """Return a track whose edit list puts the recording's time `zero_s` at its start."""
    runs: list[TrackRun] = []
    ends = [*(each.decode_time for each in own[1:]), own[-1].decode_time + own[-1].sample.duration]
    chunk: list[Sample] = []
    for each, end in zip(own, ends, strict=True):
        sample = each.sample._replace(offset=offsets[each], duration=max(0, end - each.decode_time))
        if chunk and (sample.offset, sample.description) != (
            chunk[-1].offset + chunk[-1].size,
            chunk[-1].description,
        ):
            runs.append(TrackRun.of(track.id, None, chunk))
            chunk = []
        chunk.append(sample)
    runs.append(TrackRun.of(track.id, None, chunk))
    late_s = _seconds(clock, own[0].pts) - zero_s
    hidden = own[0].sample.composition_offset + max(0, round(-late_s * track.timescale))
    edits = Edits(max(Fraction(0), late_s), max(0, hidden))
    shown_s = Fraction(math.ceil((end_s - zero_s - edits.delay_s) * _TIMESCALE), _TIMESCALE)
    return PlainTrack(replace(track, edits=edits), runs, max(shown_s, Fraction(1, _TIMESCALE)))
