"""Writes MP4 headers. Sample bytes are the caller's to append, in the order of the runs."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple

from fragline.bitstream.audio import SoundSetup
from fragline.bitstream.video import VideoSetup
from fragline.mp4.boxes import box_at
from fragline.mp4.codecs import VISUAL_FIELDS_BYTES, SampleEntry, read_sample_entry
from fragline.mp4.movie import OPEN_END, Edits, Part, SampleDefaults, Track
from fragline.mp4.samples import TrackRun

# A one-run fragment from `fragment_header` has this many bytes, plus these for each sample.
FRAGMENT_HEADER_BYTES = 100
SAMPLE_HEADER_BYTES = 16

_KEYFRAME, _NOT_A_KEYFRAME = 0x0200_0000, 0x0101_0000
_LONGEST_EDIT = 1 << 63
UNIT_MATRIX = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


class PlainTrack(NamedTuple):
    """A track of an unfragmented file. Each run is one chunk, starting at `offsets[0]`."""

    track: Track  # its `edits` say where showing starts
    runs: Sequence[TrackRun]
    shown_s: Fraction  # for how long


def _box(box_type: str, *parts: bytes) -> bytes:
    size = 8 + sum(map(len, parts))
    return b"".join((size.to_bytes(4), box_type.encode("latin-1"), *parts))


def _fields(box_type: str, layout: str, *values: int | bytes) -> bytes:
    return _box(box_type, struct.pack(">" + layout, *values))


def _table(box_type: str, layout: str, rows: Iterable[tuple[int, ...]], version: int = 0) -> bytes:
    packed = [struct.pack(">" + layout, *row) for row in rows]
    return _box(box_type, struct.pack(">B3xI", version, len(packed)), *packed)


def init_segment(
    tracks: Sequence[Track],
    timescale: int = 1000,
    created_s: int = 0,
    user_data: bytes = b"",
    keeps_defaults: bool = False,
) -> bytes:
    """Write the `ftyp` and `moov` of a fragmented file. Only others' fragments use its defaults."""
    traks = [_trak(PlainTrack(track, (), Fraction(0)), timescale) for track in tracks]
    defaults = {t.id: t.defaults if keeps_defaults else SampleDefaults() for t in tracks}
    mvex = _box("mvex", *(_fields("trex", "4x5I", id_, *each) for id_, each in defaults.items()))
    udta = _box("udta", user_data) if user_data else b""
    moov = _box("moov", _mvhd(timescale, 0, created_s), *traks, mvex, udta)
    return _box("ftyp", b"iso6\0\0\0\0iso6isommp41") + moov


def with_visual_boxes(entry: SampleEntry, payloads: Mapping[str, bytes]) -> SampleEntry:
    boxes = (_box(box_type, payload) for box_type, payload in payloads.items())
    return replace(entry, payload=b"".join((entry.payload[:VISUAL_FIELDS_BYTES], *boxes)))


def video_entry(setup: VideoSetup) -> SampleEntry:
    fields = struct.pack(">6xH16x2H2I4xH32xHh", 1, *setup.size, 72 << 16, 72 << 16, 1, 24, -1)
    boxes = [_box(setup.box_type, setup.configuration)]
    if aspect := setup.pixel_aspect:
        boxes.append(_fields("pasp", "II", aspect.numerator, aspect.denominator))
    return read_sample_entry(box_at(_box(setup.tag, fields, *boxes), 0), "video")


def sound_entry(setup: SoundSetup) -> SampleEntry:
    rate = setup.sample_rate if setup.sample_rate < 1 << 16 else 0
    fields = struct.pack(">6xH8x2H4xI", 1, setup.channels, 16, rate << 16)
    inner = _box(setup.box_type, setup.configuration) if setup.box_type else b""
    return read_sample_entry(box_at(_box(setup.tag, fields, inner), 0), "audio")


def fragment_header(number: int, runs: Sequence[TrackRun]) -> bytes:
    """Write a `moof` with explicit times and relative offsets, and the header of its `mdat`."""
    data_offset = 32 + sum(68 + SAMPLE_HEADER_BYTES * len(run) for run in runs)
    trafs, data_bytes = [], 0
    for run in runs:
        trafs.append(_traf(run, data_offset + data_bytes))
        data_bytes += sum(run.sizes)
    moof = _box("moof", _fields("mfhd", "4xI", number + 1), *trafs)
    return moof + struct.pack(">I4s", 8 + data_bytes, b"mdat")


def _traf(run: TrackRun, data_offset: int) -> bytes:
    flags = [_KEYFRAME if is_keyframe else _NOT_A_KEYFRAME for is_keyframe in run.keyframes]
    rows = zip(run.durations, run.sizes, flags, run.composition_offsets, strict=True)
    version = 1 if min(run.composition_offsets) < 0 else 0
    return _box(
        "traf",
        _fields("tfhd", "III", 0x020002, run.track_id, run.description),
        _fields("tfdt", "B3xq", 1, run.decode_time or 0),
        _box(
            "trun",
            struct.pack(">IIi", version << 24 | 0xF01, len(run), data_offset),
            struct.pack(">" + "IIIi" * len(run), *chain.from_iterable(rows)),
        ),
    )


def plain_header(tracks: Sequence[PlainTrack], timescale: int, data_bytes: int) -> bytes:
    """Write a plain MP4 up to its samples, whose offsets count from the end of what is written."""

    def header(data_offset: int) -> bytes:
        moov = plain_moov(tracks, timescale, data_offset)
        mdat = struct.pack(">I4sQ", 1, b"mdat", 16 + data_bytes)
        return _box("ftyp", b"isom\0\0\0\0isomiso6mp41") + moov + mdat

    return header(len(header(0)))


def plain_moov(tracks: Sequence[PlainTrack], timescale: int, data_offset: int = 0) -> bytes:
    length_s = max(each.track.edits.delay_s + each.shown_s for each in tracks)
    traks = (_trak(each, timescale, data_offset) for each in tracks)
    return _box("moov", _mvhd(timescale, round(length_s * timescale), 0), *traks)


def _mvhd(timescale: int, duration: int, created_s: int) -> bytes:
    times = (created_s, created_s, timescale, duration)
    return _fields("mvhd", "B3xQQIQIH10x9i24xI", 1, *times, 1 << 16, 256, *UNIT_MATRIX, 2**32 - 1)


def _trak(plain: PlainTrack, movie_timescale: int, data_offset: int = 0) -> bytes:
    track, shown = plain.track, round(plain.shown_s * movie_timescale)
    duration = shown and shown + round(track.edits.delay_s * movie_timescale)
    volume = 256 if track.kind == "audio" else 0
    shape = (*track.matrix, *track.header_size)
    tkhd = _fields("tkhd", "I16xI4xQ12xH2x9i2I", 1 << 24 | 3, track.id, duration, volume, *shape)
    media_duration = sum(sum(run.durations) for run in plain.runs)
    if track.edits.parts:
        media_duration = track.edits.media_duration
    mdhd = _fields("mdhd", "B19xIQH2x", 1, track.timescale, media_duration, track.language)
    hdlr = _fields("hdlr", "8x4s13x", track.handler.encode("latin-1"))
    media_headers: Mapping[str, bytes] = {
        "video": _fields("vmhd", "I8x", 1),
        "audio": _fields("smhd", "8x"),
    }
    dinf = _box("dinf", _box("dref", struct.pack(">4xI", 1), _fields("url ", "I", 1)))
    stbl = _stbl(track, plain.runs, data_offset)
    minf = _box("minf", media_headers.get(track.kind, _fields("nmhd", "4x")), dinf, stbl)
    edts = _edts(track.edits, track.timescale, movie_timescale, shown)
    return _box("trak", tkhd, edts, _box("mdia", mdhd, hdlr, minf))


def _edts(edits: Edits, timescale: int, movie_timescale: int, shown: int) -> bytes:
    delay = min(round(edits.delay_s * movie_timescale), _LONGEST_EDIT)
    rows = [(delay, -1, 1)] if edits.delay_s else []
    if edits.parts:
        rows += _part_rows(edits.parts, Fraction(movie_timescale, timescale))
    elif rows or edits.media_time is not None:
        rows.append((shown, edits.media_time or 0, 1))
    return _box("edts", _table("elst", "QqH2x", rows, version=1)) if rows else b""


def _part_rows(parts: Sequence[Part], tick: Fraction) -> list[tuple[int, int, int]]:
    rows, position = [], 0
    for start, end, at in parts:
        if (pause := round((at - position) * tick)) > 0:
            rows.append((min(pause, _LONGEST_EDIT), -1, 1))
        length = 0 if end == OPEN_END else max(1, round((end - start) * tick))
        rows.append((min(length, _LONGEST_EDIT), start, 1))
        position = at + end - start
    return rows


def _run_lengths(values: Iterable[int]) -> list[tuple[int, int]]:
    return [(sum(1 for _ in alike), value) for value, alike in groupby(values)]


def _stbl(track: Track, runs: Sequence[TrackRun], data_offset: int) -> bytes:
    # Every entry is made to refer to the first data reference, which is this very file.
    entries = [_box(entry.tag, bytes(7), b"\1", entry.payload[8:]) for entry in track.entries]
    sizes = [size for run in runs for size in run.sizes]
    shifts = _run_lengths(chain.from_iterable(run.composition_offsets for run in runs))
    keyframes = list(chain.from_iterable(run.keyframes for run in runs))
    boxes = [
        _box("stsd", struct.pack(">B3xI", track.stsd_version, len(entries)), *entries),
        _table("stts", "II", _run_lengths(chain.from_iterable(run.durations for run in runs))),
        _table("stsc", "III", ((n, len(run), run.description) for n, run in enumerate(runs, 1))),
        _fields("stsz", f"8xI{len(sizes)}I", len(sizes), *sizes),
        _table("co64" if runs else "stco", "Q", ((data_offset + r.offsets[0],) for r in runs)),
    ]
    if any(shift for _, shift in shifts):
        boxes.append(_table("ctts", "Ii", shifts, version=int(any(s < 0 for _, s in shifts))))
    if not all(keyframes):
        boxes.append(_table("stss", "I", ((n,) for n, key in enumerate(keyframes, 1) if key)))
    return _box("stbl", *boxes)
