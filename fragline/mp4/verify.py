"""What makes an init or a fragment acceptable."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import MAX_SAMPLES, Box, BoxScanner, invalid
from fragline.mp4.moof import RunExtent, read_moof
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.sample_table import read_samples
from fragline.mp4.samples import Timing, TrackRun

MAX_BODY_BYTES = 256 << 20
MAX_SAMPLE_S = 3600
MAX_RUNS = 1000  # in one `moov` or `moof`, all of which is read again for each

_Span = tuple[int, int]


class ReferenceTime(NamedTuple):
    """From a `prft` box: the time of day at which a track had that time."""

    track_id: int
    ticks: int
    ntp_ms: int  # since 1900


class SampleGroup(NamedTuple):
    """The samples of one `moof`, or of the `moov`: what the timeline takes in one step."""

    box: Box
    runs: list[TrackRun]
    timings: list[Timing]
    reference_times: list[ReferenceTime]


@dataclass(frozen=True)
class Fragment:
    groups: list[SampleGroup]
    # Bytes claimed by offsets from the start of the file, with the `mdat`s they must lie in.
    absolute_claims: list[tuple[RunExtent, list[_Span]]]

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
    claimed, held = sum(sum(run.sizes) for run in runs), _bytes_in(mdats)
    if claimed > held:
        raise moov.invalid(f"claims {claimed} bytes of an 'mdat' with {held}")
    _check_cost(moov, runs)
    return Init(moov, movie, timed_group(moov, runs, movie, boxes))


def verified_body(data: bytes, movie: Movie | None) -> Init | Fragment:
    """Verify a body that is in memory: a fragment of this movie, or else an init."""
    scanner = BoxScanner()
    scanner.feed(data)
    return verify_fragment(scanner.finish(), movie) if movie else verify_init(scanner.finish())


def moov_runs(moov: Box, movie: Movie) -> list[TrackRun]:
    """Return the samples that a fragmented file keeps in its `moov`, before all others."""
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
    prfts: dict[int, list[Box]] = {}  # by the number of the pair that they come before
    for box in boxes:
        if box.type == "moof":
            pairs.append((box, []))
        elif box.type == "prft":
            prfts.setdefault(len(pairs), []).append(box)
        elif box.type == "moov":
            raise box.invalid("belongs in the init; another init needs a new file")
        elif box.type == "mdat" and pairs:
            pairs[-1][1].append(box)
        elif box.type == "mdat":
            raise box.invalid("has no 'moof' before it")
    fragment = Fragment([], [])
    room = MAX_SAMPLES
    for number, (moof, mdat_boxes) in enumerate(pairs, 1):
        runs, extents = read_new_moof(moof, movie, room)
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
        # A sender that cuts before each `moof` leaves the next one's `prft` at the body's end.
        beside = prfts.get(number - 1, []) + (prfts.get(number, []) if number == len(pairs) else [])
        fragment.groups.append(timed_group(moof, runs, movie, beside))
    return fragment


def read_new_moof(
    moof: Box, movie: Movie, sample_limit: int = MAX_SAMPLES
) -> tuple[list[TrackRun], list[RunExtent]]:
    """Read a `moof` under the limits that one which is already stored is not held to."""
    moof.check_nesting()
    runs, extents = read_moof(moof, movie, sample_limit)
    _check_cost(moof, runs)
    return runs, extents


def _check_cost(box: Box, runs: list[TrackRun]) -> None:
    # A few bytes must not be able to ask for much work.
    if len(runs) > MAX_RUNS:
        raise box.invalid(f"has {len(runs)} runs of samples; the limit is {MAX_RUNS}")
    empty_count = sum(run.sizes.count(0) for run in runs)
    if empty_count > box.size:
        raise box.invalid(f"lists {empty_count} empty samples in {box.size} bytes")


def _bytes_in(spans: list[_Span]) -> int:
    return sum(end - start for start, end in spans)


def _mdat_spans(boxes: Sequence[Box]) -> list[_Span]:
    return [(box.payload_offset, box.end) for box in boxes if box.type == "mdat"]


def _is_inside(start: int, end: int, mdats: list[_Span]) -> bool:
    index = bisect_right(mdats, start, key=lambda span: span[0]) - 1
    return index >= 0 and end <= mdats[index][1]


def _check_extent(extent: RunExtent, mdats: list[_Span], file_offset: int) -> None:
    start, end = extent.start - file_offset, extent.end - file_offset
    if start < end and not _is_inside(start, end, mdats):
        held = ", ".join(f"{span[0]}-{span[1]}" for span in mdats[:3])
        problem = f"puts samples at bytes {start}-{end}, outside its 'mdat' ({held})"
        raise invalid("trun", extent.trun_offset, problem)


def _check_total(moof: Box, extents: list[RunExtent], mdats: list[_Span]) -> None:
    # Runs that claim the same bytes again and again would make a small body a huge track.
    claimed, held = sum(e.end - e.start for e in extents), _bytes_in(mdats)
    if claimed > held:
        problem = f"and its 'moof' at {moof.offset} claim {claimed} bytes of an 'mdat' with {held}"
        raise invalid("trun", extents[-1].trun_offset, problem)


def _reference_times(boxes: Sequence[Box]) -> list[ReferenceTime]:
    # One that is malformed says nothing, and is no reason to refuse footage.
    found = []
    for box in boxes:
        if box.type == "prft" and len(box.payload) in (20, 24):
            track_id, ntp, ticks = box.unpack("IQI" if len(box.payload) == 20 else "IQq", 4)
            found.append(ReferenceTime(track_id, ticks, (ntp * 1000 + (1 << 31)) >> 32))
    return found


def timed_group(
    box: Box, runs: list[TrackRun], movie: Movie, beside: Sequence[Box] = ()
) -> SampleGroup:
    for run in runs:
        track = movie.tracks[run.track_id]
        longest = max(*run.durations, *map(abs, run.composition_offsets))
        if track.is_media and longest > MAX_SAMPLE_S * track.timescale:
            problem = f"times a sample of track {track.id} at {longest // track.timescale} s"
            raise box.invalid(f"{problem}; a duration or offset is at most {MAX_SAMPLE_S} s")
    return SampleGroup(box, runs, [run.timing() for run in runs], _reference_times(beside))
