"""What makes an init or a fragment acceptable."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import MAX_SAMPLES, Box, invalid
from fragline.mp4.moof import Extent, read_moof
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.sample_table import read_samples
from fragline.mp4.samples import Timing, TrackRun

MAX_BODY_BYTES = 256 << 20
MAX_SAMPLE_S = 3600

_Span = tuple[int, int]


class SampleGroup(NamedTuple):
    """The samples of one `moof`, or of the `moov`: what the timeline takes in one step."""

    box: Box
    runs: list[TrackRun]
    timings: list[Timing]


@dataclass(frozen=True)
class Fragment:
    groups: list[SampleGroup]
    # Bytes claimed by offsets from the start of the file, with the `mdat`s they must lie in.
    absolute_claims: list[tuple[Extent, list[_Span]]]

    def check_position(self, file_offset: int) -> None:
        """Finish verifying, now that it is known where in the file this body starts."""
        for extent, mdats in self.absolute_claims:
            _check_extent(extent, mdats, file_offset)


@dataclass(frozen=True)
class Init:
    moov: Box
    movie: Movie
    samples: SampleGroup


def verify_init(boxes: Sequence[Box]) -> Init:
    moovs = [box for box in boxes if box.type == "moov"]
    if not moovs:
        raise invalid("moov", boxes[-1].end if boxes else 0, "is missing: the init ends there")
    if len(moovs) > 1:
        raise moovs[1].invalid("is the second in this init")
    moov = moovs[0]
    movie = read_movie(moov)
    if not movie.is_fragmented:
        raise Refusal("not_fragmented")
    for box in boxes:
        if box.type == "moof":
            raise box.invalid("belongs in a fragment; the init ends before it")
    runs, mdats = moov_runs(moov, movie), _mdat_spans(boxes)
    for run in runs:
        for offset, size in zip(run.offsets, run.sizes, strict=True):
            if size and not _is_inside(offset, offset + size, mdats):
                raise moov.invalid(f"puts a sample of track {run.track_id} outside every 'mdat'")
    return Init(moov, movie, _timed_group(moov, runs, movie))


def moov_runs(moov: Box, movie: Movie) -> list[TrackRun]:
    """The samples that a fragmented file keeps in its `moov`, which come before all others."""
    runs: list[TrackRun] = []
    room = MAX_SAMPLES
    for track in movie.tracks.values():
        samples = list(islice(read_samples(moov, track), room + 1))
        room -= len(samples)
        if room < 0:
            raise moov.invalid(f"lists more than {MAX_SAMPLES} samples")
        for _, alike in groupby(samples, attrgetter("description")):
            runs.append(TrackRun.of(track.id, None, alike))
    return runs


def verify_fragment(boxes: Sequence[Box], movie: Movie) -> Fragment:
    """Check all that does not depend on the fragments before this one."""
    if not boxes:
        raise invalid("moof", 0, "is missing: the body is empty")
    pairs: list[tuple[Box, list[Box]]] = []
    for box in boxes:
        if box.type == "moof":
            pairs.append((box, []))
        elif box.type == "moov":
            raise box.invalid("belongs in the init; another init needs a new file")
        elif box.type == "mdat" and pairs:
            pairs[-1][1].append(box)
        elif box.type == "mdat":
            raise box.invalid("has no 'moof' before it")
    fragment = Fragment([], [])
    room = MAX_SAMPLES
    for moof, mdat_boxes in pairs:
        moof.check_nesting()
        runs, extents = read_moof(moof, movie, room)
        room -= sum(map(len, runs))
        if runs and not mdat_boxes:
            raise moof.invalid("has no 'mdat' after it")
        mdats = _mdat_spans(mdat_boxes)
        _check_total(moof, extents, mdats)
        for extent in extents:
            if extent.is_absolute:
                fragment.absolute_claims.append((extent, mdats))
            else:
                _check_extent(extent, mdats, 0)
        fragment.groups.append(_timed_group(moof, runs, movie))
    return fragment


def _mdat_spans(boxes: Sequence[Box]) -> list[_Span]:
    return [(box.payload_offset, box.end) for box in boxes if box.type == "mdat"]


def _is_inside(start: int, end: int, mdats: list[_Span]) -> bool:
    index = bisect_right(mdats, start, key=lambda span: span[0]) - 1
    return index >= 0 and end <= mdats[index][1]


def _check_extent(extent: Extent, mdats: list[_Span], file_offset: int) -> None:
    start, end = extent.start - file_offset, extent.end - file_offset
    if start < end and not _is_inside(start, end, mdats):
        held = ", ".join(f"{span[0]}-{span[1]}" for span in mdats[:3])
        problem = f"puts samples at bytes {start}-{end}, outside its 'mdat' ({held})"
        raise invalid("trun", extent.trun_offset, problem)


def _check_total(moof: Box, extents: list[Extent], mdats: list[_Span]) -> None:
    """Runs that claim the same bytes again and again would make a small body a huge track."""
    claimed, held = sum(e.end - e.start for e in extents), sum(end - at for at, end in mdats)
    if claimed > held:
        problem = f"and its 'moof' at {moof.offset} claim {claimed} bytes of an 'mdat' with {held}"
        raise invalid("trun", extents[-1].trun_offset, problem)


def _timed_group(box: Box, runs: list[TrackRun], movie: Movie) -> SampleGroup:
    for run in runs:
        track = movie.tracks[run.track_id]
        longest = max(*run.durations, *map(abs, run.composition_offsets))
        if track.is_media and longest > MAX_SAMPLE_S * track.timescale:
            problem = f"times a sample of track {track.id} at {longest // track.timescale} s"
            raise box.invalid(f"{problem}; a duration or offset is at most {MAX_SAMPLE_S} s")
    return SampleGroup(box, runs, [run.timing() for run in runs])
