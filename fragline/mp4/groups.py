"""Divides the samples of an ordinary MP4 or MOV into groups, which stand where fragments would.

Windows end where groups do, so the groups depend on the file alone, and not on how it arrives.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from itertools import groupby, islice
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.cameras import by_worth
from fragline.mp4.movie import Movie, Track
from fragline.mp4.sample_table import Cursor, read_samples
from fragline.mp4.samples import Sample, TrackRun

# A fragment ends at the first keyframe after the least length. It ends between keyframes only at
# the other limits, because a window that starts there must decode from the keyframe before.
LEAST_FRAGMENT_S = 0.5
AUDIO_FRAGMENT_S = 1.0
LONGEST_FRAGMENT_S = 5.0
LARGEST_FRAGMENT_BYTES = 12 << 20
MOST_FRAGMENT_SAMPLES = 10_000
# Samples may share bytes, but not so that a small file becomes a huge one.
_MOST_GROWTH = 4
_FREE_GROWTH_BYTES = 1 << 20
_NO_SAMPLE = Sample(0, 0, 0, 0, False, 1)


class _Timed(NamedTuple):
    time_s: float  # only orders and groups samples; what is written stays in ticks
    rank: int
    decode_time: int
    sample: Sample
    fault: Refusal | None = None  # why there is no such sample after all


def most_sample_bytes(file_bytes: int) -> int:
    """Return what the samples of a file of that size may add up to."""
    return _MOST_GROWTH * file_bytes + _FREE_GROWTH_BYTES


def plan_groups(
    moov: Box,
    movie: Movie,
    cursors: Mapping[int, Cursor],
    media: range,
    on_fault: Callable[[Refusal], None],
) -> Iterator[list[TrackRun]]:
    """Yield the runs of each group from the cursors on, which `move_past` then moves.

    A track ends at its first sample that is not within the file's `media` bytes, or cannot be read.
    `on_fault` hears of that before the group in which it ends is yielded.
    """
    tracks = by_worth(movie)
    least_s = LEAST_FRAGMENT_S if tracks[0].kind == "video" else AUDIO_FRAGMENT_S
    gathered: list[_Timed] = []
    gathered_bytes = 0
    each_track = (
        _timed(moov, track, rank, copy(cursors[track.id]), media)
        for rank, track in enumerate(tracks)
    )
    for timed in heapq.merge(*each_track):
        age_s = timed.time_s - gathered[0].time_s if gathered else 0.0
        is_good_place = timed.rank == 0 and timed.sample.is_keyframe and age_s >= least_s
        is_full = (
            age_s >= LONGEST_FRAGMENT_S
            or gathered_bytes + timed.sample.size > LARGEST_FRAGMENT_BYTES
            or len(gathered) == MOST_FRAGMENT_SAMPLES
        )
        if gathered and (is_good_place or is_full):
            yield _runs(gathered, tracks)
            gathered, gathered_bytes = [], 0
        if timed.fault:
            on_fault(timed.fault)
            continue
        gathered.append(timed)
        gathered_bytes += timed.sample.size
    if gathered:
        yield _runs(gathered, tracks)


def move_past(moov: Box, movie: Movie, cursors: Mapping[int, Cursor], runs: list[TrackRun]) -> None:
    for track in movie.tracks.values():
        count = sum(len(run) for run in runs if run.track_id == track.id)
        for _ in islice(read_samples(moov, track, cursors[track.id]), count):
            pass


def _timed(moov: Box, track: Track, rank: int, cursor: Cursor, media: range) -> Iterator[_Timed]:
    """Yield samples at their decode times, moved so that keyframes fall where they are shown.

    A group's audio then reaches as far as its video, and no step waits a group for it. A sample
    that is missing comes last, at the time at which it is due.
    """
    delay_s, shift, decode_time = float(track.edits.delay_s), 0, cursor.decode_time

    def timed(sample: Sample, fault: Refusal | None = None) -> _Timed:
        time_s = delay_s + (decode_time + shift) / track.timescale
        return _Timed(time_s, rank, decode_time, sample, fault)

    try:
        first = next(read_samples(moov, track), _NO_SAMPLE)
        shift = first.composition_offset - (track.edits.media_time or 0)
        for sample in read_samples(moov, track, cursor):
            if sample.size and not media.start <= sample.offset <= media.stop - sample.size:
                place = f"at byte {sample.offset}, outside the media ({media.start}-{media.stop})"
                problem = f"puts a sample of track {track.id} {place}"
                yield timed(sample, moov.invalid(problem))
                return
            yield timed(sample)
            decode_time += sample.duration
    except Refusal as fault:
        yield timed(_NO_SAMPLE, fault)


def _runs(gathered: list[_Timed], tracks: list[Track]) -> list[TrackRun]:
    runs = []
    by_track = sorted(gathered, key=lambda timed: timed.rank)
    for (rank, _), group in groupby(by_track, lambda timed: (timed.rank, timed.sample.description)):
        alike = list(group)
        runs.append(TrackRun.of(tracks[rank].id, alike[0].decode_time, (t.sample for t in alike)))
    return runs
