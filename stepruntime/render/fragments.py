"""Lays the render's packets out as the fragments of an MP4."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fragline.mp4.groups import (
    LARGEST_FRAGMENT_BYTES,
    LONGEST_FRAGMENT_S,
    MOST_FRAGMENT_SAMPLES,
)
from fragline.mp4.movie import Track
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.verify import MAX_SAMPLE_S
from fragline.mp4.write import fragment_header

_LEAST_FRAGMENT_S = 0.9


class Packet(NamedTuple):
    """Times are in the track's ticks."""

    decode_time: int
    duration: int
    composition_offset: int
    is_keyframe: bool
    data: bytes


def fragments(tracks: Sequence[Track], packets: Sequence[Iterable[Packet]]) -> Iterator[bytes]:
    """Yield fragments that start at the first track's keyframes, at gaps and at a size limit."""

    def timed(rank: int) -> Iterator[tuple[float, int, Packet]]:
        longest = min(MAX_SAMPLE_S * tracks[rank].timescale, (1 << 31) - 1)
        for packet in packets[rank]:
            fitting = packet._replace(duration=min(packet.duration, longest))
            yield packet.decode_time / tracks[rank].timescale, rank, fitting

    gathered: list[list[Packet]] = [[] for _ in tracks]
    number, start_s, byte_count = 0, 0.0, 0
    for time_s, rank, packet in heapq.merge(*map(timed, range(len(tracks)))):
        own = gathered[rank]
        if any(gathered) and (
            (rank == 0 and packet.is_keyframe and time_s - start_s >= _LEAST_FRAGMENT_S)
            or (own and packet.decode_time != own[-1].decode_time + own[-1].duration)
            or time_s - start_s >= LONGEST_FRAGMENT_S
            or byte_count + len(packet.data) > LARGEST_FRAGMENT_BYTES
            or len(own) == MOST_FRAGMENT_SAMPLES
        ):
            yield _fragment(number, tracks, gathered)
            gathered, number, byte_count = [[] for _ in tracks], number + 1, 0
        start_s = start_s if any(gathered) else time_s
        gathered[rank].append(packet)
        byte_count += len(packet.data)
    if any(gathered):
        yield _fragment(number, tracks, gathered)


def _fragment(number: int, tracks: Sequence[Track], gathered: list[list[Packet]]) -> bytes:
    runs = [
        TrackRun.of(track.id, own[0].decode_time, map(_sample, own))
        for track, own in zip(tracks, gathered, strict=True)
        if own
    ]
    return b"".join([fragment_header(number, runs), *(p.data for own in gathered for p in own)])


def _sample(packet: Packet) -> Sample:
    timing = (packet.duration, packet.composition_offset)
    return Sample(0, len(packet.data), *timing, packet.is_keyframe, 1)
