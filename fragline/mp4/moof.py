"""The `moof` box: which samples a fragment holds (ISO/IEC 14496-12, 8.8)."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import MAX_SAMPLES, Box
from fragline.mp4.movie import Movie, SampleDefaults, Track
from fragline.mp4.samples import TrackRun

_BASE_DATA_OFFSET = 0x1
_DEFAULT_BASE_IS_MOOF = 0x20000
_TFHD_DEFAULTS = (0x2, 0x8, 0x10, 0x20)  # in the order of SampleDefaults
_DATA_OFFSET = 0x1
_FIRST_SAMPLE_FLAGS = 0x4
_DURATION, _SIZE, _FLAGS, _COMPOSITION_OFFSET = 0x100, 0x200, 0x400, 0x800
_NOT_A_KEYFRAME = 0x0101_0000  # "depends on others", or "is not a sync sample"


class RunExtent(NamedTuple):
    """The bytes that one `trun` claims."""

    trun_offset: int
    start: int
    end: int
    is_absolute: bool


class _Position(NamedTuple):
    offset: int
    is_absolute: bool


def read_moof(
    moof: Box, movie: Movie, sample_limit: int = MAX_SAMPLES
) -> tuple[list[TrackRun], list[RunExtent]]:
    """Return one run for each `traf` that holds samples, and the bytes that they claim."""
    runs: list[TrackRun] = []
    extents: list[RunExtent] = []
    # A `traf` that names no base follows the data of the one before it.
    data_end = _Position(moof.offset, False)
    for traf in moof.children():
        if traf.type != "traf":
            continue
        tfhd = traf.require("tfhd")
        flags, track_id = tfhd.unpack("II")
        track = movie.tracks.get(track_id)
        if track is None:
            raise tfhd.invalid(f"names track {track_id}, which the init does not declare")
        base = _Position(moof.offset, False) if flags & _DEFAULT_BASE_IS_MOOF else data_end
        if flags & _BASE_DATA_OFFSET:
            base = _Position(tfhd.number("Q", 8), True)
        defaults = _read_defaults(tfhd, flags, track)
        run = TrackRun(track_id, defaults.description, is_absolute=base.is_absolute)
        data_end = base
        for box in traf.children():
            if box.type == "tfdt":
                run.decode_time_is_32_bit = box.number("B") == 0
                run.decode_time = box.number("I" if run.decode_time_is_32_bit else "q", 4)
            elif box.type == "trun":
                room = sample_limit - len(run)
                extent = _read_trun(box, run, track, defaults, base.offset, data_end.offset, room)
                extents.append(extent)
                data_end = _Position(extent.end, base.is_absolute)
            elif box.type == "senc":
                raise Refusal("encrypted_media", f"Box 'senc' at offset {box.offset} is DRM.")
        if run:
            runs.append(run)
            sample_limit -= len(run)
    return runs, extents


def _read_defaults(tfhd: Box, flags: int, track: Track) -> SampleDefaults:
    at = 16 if flags & _BASE_DATA_OFFSET else 8
    values = list(track.defaults)
    for index, flag in enumerate(_TFHD_DEFAULTS):
        if flags & flag:
            values[index] = tfhd.number("I", at)
            at += 4
    values[0] = values[0] or 1
    if values[0] > len(track.entries):
        raise tfhd.invalid(f"names sample entry {values[0]} of {len(track.entries)}")
    return SampleDefaults(*values)


def _read_trun(
    trun: Box,
    run: TrackRun,
    track: Track,
    defaults: SampleDefaults,
    base: int,
    start: int,
    sample_limit: int,
) -> RunExtent:
    """Add the box's samples to `run`. Their data follows `start`, unless the box says where."""
    flags, count = trun.unpack("II")
    at, first_flags = 8, None
    if flags & _DATA_OFFSET:
        start = base + trun.number("i", at)
        at += 4
    if flags & _FIRST_SAMPLE_FLAGS:
        first_flags = trun.number("I", at)
        at += 4
    present = [field for field in (_DURATION, _SIZE, _FLAGS, _COMPOSITION_OFFSET) if flags & field]
    table = trun.table(at, count, 4 * len(present))
    if count > sample_limit:
        raise trun.invalid(f"takes the fragment past the limit of {MAX_SAMPLES} samples")
    # Offsets are read as signed in version 0 too: producers write negative ones there.
    layout = "".join("i" if field == _COMPOSITION_OFFSET else "I" for field in present)
    rows = struct.iter_unpack(">" + layout, table) if table else ()
    columns: dict[int, Sequence[int]] = dict(zip(present, zip(*rows, strict=True), strict=False))

    sizes = columns.get(_SIZE) or [defaults.size] * count
    *offsets, end = accumulate(sizes, initial=start)
    run.offsets += offsets
    run.sizes += sizes
    run.durations += columns.get(_DURATION) or [defaults.duration] * count
    run.composition_offsets += columns.get(_COMPOSITION_OFFSET) or [0] * count
    if track.kind == "video":
        sample_flags = list(columns.get(_FLAGS) or [defaults.flags] * count)
        if first_flags is not None and count:
            sample_flags[0] = first_flags
        run.keyframes += [not each & _NOT_A_KEYFRAME for each in sample_flags]
    else:
        run.keyframes += [True] * count
    return RunExtent(trun.offset, start, end, run.is_absolute)
