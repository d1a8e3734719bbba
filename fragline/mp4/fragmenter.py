"""Plans the fragments of an ordinary MP4 or MOV. Samples are copied, never re-encoded.

The plan depends on the file alone, so an upload that resumes produces the same bytes again.
"""

import heapq
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from fragline.mp4.boxes import Box
from fragline.mp4.movie import MAX_TRACKS, Movie, Track
from fragline.mp4.sample_table import read_samples
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.write import init_segment

# A fragment ends at the first keyframe after the least length. It ends between keyframes only at
# the other limits, because a window that starts there must decode from the keyframe before.
LEAST_FRAGMENT_S = 0.5
AUDIO_FRAGMENT_S = 1.0
LONGEST_FRAGMENT_S = 5.0
LARGEST_FRAGMENT_BYTES = 12 << 20
MOST_FRAGMENT_SAMPLES = 10_000
_MAX_USER_DATA_BYTES = 1 << 20
# Samples may share bytes, but not so that a small file becomes a huge one.
_MOST_GROWTH = 4
_FREE_GROWTH_BYTES = 1 << 20


class _Timed(NamedTuple):
    time_s: float  # only orders and groups samples; what is written stays in ticks
    rank: int
    decode_time: int
    sample: Sample


def most_sample_bytes(file_bytes: int) -> int:
    """Return what the samples of a file of that size may add up to."""
    return _MOST_GROWTH * file_bytes + _FREE_GROWTH_BYTES


def tracks_to_copy(movie: Movie) -> list[Track]:
    """Return as many tracks as a file may have: video, then audio, then captions and data."""
    by_worth = sorted(movie.tracks.values(), key=lambda t: (t.kind != "video", not t.is_media))
    return by_worth[:MAX_TRACKS]


def fragmented_init(moov: Box, movie: Movie) -> bytes:
    copied = {track.id for track in tracks_to_copy(movie)}
    tracks = [track for track in movie.tracks.values() if track.id in copied]
    udta = moov.find("udta")
    user_data = bytes(udta.payload) if udta and udta.size <= _MAX_USER_DATA_BYTES else b""
    return init_segment(tracks, movie.timescale, movie.created_s, user_data)


def plan_fragments(moov: Box, movie: Movie) -> Iterator[list[TrackRun]]:
    """Yield the runs of each fragment, with offsets into the original file."""
    tracks = tracks_to_copy(movie)
    least_s = LEAST_FRAGMENT_S if tracks[0].kind == "video" else AUDIO_FRAGMENT_S
    gathered: list[_Timed] = []
    gathered_bytes, start_s = 0, None
    in_order = heapq.merge(*(_timed(moov, track, rank) for rank, track in enumerate(tracks)))
    for timed in _within_growth(moov, in_order):
        age_s = 0.0 if start_s is None else timed.time_s - start_s
        is_good_place = timed.rank == 0 and timed.sample.is_keyframe and age_s >= least_s
        is_full = (
            age_s >= LONGEST_FRAGMENT_S
            or gathered_bytes + timed.sample.size > LARGEST_FRAGMENT_BYTES
            or len(gathered) == MOST_FRAGMENT_SAMPLES
        )
        if gathered and (is_good_place or is_full):
            yield _runs(gathered, tracks)
            gathered, gathered_bytes, start_s = [], 0, None
        if start_s is None:
            start_s = timed.time_s
        gathered.append(timed)
        gathered_bytes += timed.sample.size
    if gathered:
        yield _runs(gathered, tracks)


def _within_growth(moov: Box, samples: Iterator[_Timed]) -> Iterator[_Timed]:
    byte_count = furthest = 0
    for timed in samples:
        byte_count += timed.sample.size
        furthest = max(furthest, timed.sample.offset + timed.sample.size)
        if byte_count > most_sample_bytes(furthest):
            raise moov.invalid("lists the same bytes as samples again and again")
        yield timed


def _timed(moov: Box, track: Track, rank: int) -> Iterator[_Timed]:
    """Yield samples at their decode times, moved so that keyframes fall where they are shown.

    A fragment's audio then reaches as far as its video, and no step waits a fragment for it.
    """
    decode_time, shift = 0, None
    delay_s = float(track.edits.delay_s)
    for sample in read_samples(moov, track):
        if shift is None:
            shift = sample.composition_offset - (track.edits.media_time or 0)
        yield _Timed(delay_s + (decode_time + shift) / track.timescale, rank, decode_time, sample)
        decode_time += sample.duration


def _runs(gathered: list[_Timed], tracks: list[Track]) -> list[TrackRun]:
    runs = []
    by_track = sorted(gathered, key=lambda timed: timed.rank)
    for (rank, _), group in groupby(by_track, lambda timed: (timed.rank, timed.sample.description)):
        alike = list(group)
        runs.append(TrackRun.of(tracks[rank].id, alike[0].decode_time, (t.sample for t in alike)))
    return runs
