"""The `moov` box: a file's tracks and how each is to be shown."""

from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.codecs import SampleEntry, read_sample_entries

MAX_TRACKS = 8
MAX_STSD_BYTES = 256 << 10

_UNKNOWN_DURATIONS = (0, 2**32 - 1, 2**64 - 1)
_LAST_TICK = 2**63 - 1

TrackKind = Literal["video", "audio", "caption", "data"]
_KINDS: dict[str, TrackKind] = {
    "vide": "video",
    "soun": "audio",
    "clcp": "caption",
    "sbtl": "caption",
    "subt": "caption",
    "text": "caption",
}


class SampleDefaults(NamedTuple):
    """From `trex`, overridden by `tfhd`."""

    description: int = 1
    duration: int = 0
    size: int = 0
    flags: int = 0


class Trim(NamedTuple):
    """What is left by an edit list that hides more than the start. Times are in track ticks."""

    spans: tuple[tuple[int, int], ...]  # in order, and apart
    media_duration: int

    def keeps(self, start: int, end: int) -> bool:
        """Whether any of that time is shown."""
        after = bisect_right(self.spans, start, key=lambda span: span[1])
        return after < len(self.spans) and self.spans[after][0] < max(end, start + 1)


class Edits(NamedTuple):
    """Time counts by leading empty edits and the first `media_time`. Only a render heeds `trim`."""

    delay_s: Fraction = Fraction(0)
    media_time: int | None = None  # in track ticks; samples that end by then are hidden
    ignored_count: int = 0
    trim: Trim | None = None


@dataclass(frozen=True, slots=True)
class Track:
    id: int
    kind: TrackKind
    handler: str
    timescale: int
    entries: tuple[SampleEntry, ...]
    stsd_version: int
    edits: Edits
    defaults: SampleDefaults
    language: int
    matrix: tuple[int, ...]
    header_size: tuple[int, int]  # `tkhd` width and height, in 16.16 fixed point

    @property
    def is_media(self) -> bool:
        return self.kind in ("video", "audio")

    @property
    def codec(self) -> str:
        return self.entries[0].codec

    @property
    def rotation(self) -> int:
        """Degrees to turn the picture clockwise, after mirroring it if `is_mirrored`."""
        c, d = self.matrix[3:5]  # where "down" goes, which mirroring left to right leaves alone
        if abs(c) > abs(d):
            return 90 if c < 0 else 270
        return 180 if d < 0 else 0

    @property
    def is_mirrored(self) -> bool:
        a, b, _, c, d = self.matrix[:5]
        return a * d - b * c < 0

    def display_size(self, width: int, height: int) -> tuple[int, int]:
        """The size on screen of a decoded picture: upright, with square pixels."""
        entry, (header_width, header_height) = self.entries[0], self.header_size
        aspect = entry.pixel_aspect or Fraction(1)
        sizes = (entry.width, entry.height, header_width, header_height)
        # Some phones write the turned size in `tkhd`; that is no statement about pixels.
        is_turned = (header_width >> 16, header_height >> 16) == (entry.height, entry.width)
        if entry.pixel_aspect is None and all(sizes) and not is_turned:
            aspect = Fraction(header_width * entry.height, header_height * entry.width)
        if Fraction(1, 8) <= aspect <= 8:
            width = max(1, round(width * aspect))
        return (height, width) if self.rotation in (90, 270) else (width, height)


@dataclass(frozen=True, slots=True)
class Movie:
    tracks: dict[int, Track]
    timescale: int
    is_fragmented: bool
    created_s: int  # since 1904

    def first(self, kind: TrackKind) -> Track | None:
        return next((track for track in self.tracks.values() if track.kind == kind), None)


def read_movie(moov: Box, max_tracks: int = MAX_TRACKS) -> Movie:
    """Read a `moov`, refusing a set of tracks that Fragline cannot take."""
    moov.check_nesting()
    traks = [box for box in moov.children() if box.type == "trak"]
    if not 1 <= len(traks) <= max_tracks:
        message = f"The file has {len(traks)} tracks; it needs 1-{MAX_TRACKS}."
        raise Refusal("unsupported_tracks", message)
    _check_kinds([_KINDS.get(_handler(trak), "data") for trak in traks])
    mvhd = moov.require("mvhd")
    created_s, timescale = mvhd.unpack("Q8xI" if mvhd.number("B") else "I4xI", 4)
    mvex = moov.find("mvex")
    defaults = {
        trex.number("I", 4): SampleDefaults(*trex.unpack("4I", 8))
        for trex in (mvex.children() if mvex else ())
        if trex.type == "trex"
    }
    tracks: dict[int, Track] = {}
    for trak in traks:
        track = _read_track(trak, timescale, defaults)
        if track.id in tracks:
            raise trak.invalid(f"repeats the track id {track.id}")
        tracks[track.id] = track
    return Movie(tracks, timescale or 1000, mvex is not None, created_s)


def _check_kinds(kinds: list[TrackKind]) -> None:
    if kinds.count("video") > 1:
        message = f"The file has {kinds.count('video')} video tracks. Send each as its own file."
        raise Refusal("unsupported_tracks", message)
    if "video" not in kinds and "audio" not in kinds:
        raise Refusal("unsupported_tracks", "The file has neither audio nor video.")


def _handler(trak: Box) -> str:
    handler: bytes = trak.require("mdia", "hdlr").unpack("4s", 8)[0]
    return handler.decode("latin-1")


def track_id_of(trak: Box) -> int:
    tkhd = trak.require("tkhd")
    return tkhd.number("I", 20 if tkhd.number("B") else 12)


def _read_track(trak: Box, movie_timescale: int, defaults: dict[int, SampleDefaults]) -> Track:
    track_id, handler = track_id_of(trak), _handler(trak)
    tkhd, mdhd = trak.require("tkhd"), trak.require("mdia", "mdhd")
    *matrix, width, height = tkhd.unpack("9i2I", 52 if tkhd.number("B") else 40)
    timescale, duration, language = mdhd.unpack("16xIQH" if mdhd.number("B") else "8xIIH", 4)
    if timescale == 0:
        raise mdhd.invalid("has a timescale of 0")
    stsd = trak.require("mdia", "minf", "stbl", "stsd")
    if stsd.size > MAX_STSD_BYTES:
        raise stsd.invalid(f"has {stsd.size} bytes; the limit is {MAX_STSD_BYTES}")
    kind = _KINDS.get(handler, "data")
    return Track(
        id=track_id,
        kind=kind,
        handler=handler,
        timescale=timescale,
        entries=read_sample_entries(stsd, kind),
        stsd_version=stsd.number("B"),
        edits=_read_edits(trak, movie_timescale, timescale, duration),
        defaults=defaults.get(track_id, SampleDefaults()),
        language=language,
        matrix=tuple(matrix),
        header_size=(width, height),
    )


def _read_edits(trak: Box, movie_timescale: int, timescale: int, media_duration: int) -> Edits:
    edts = trak.find("edts")
    elst = edts.find("elst") if edts else None
    if elst is None:
        return Edits()
    layout, row_bytes = ("Qqi", 20) if elst.number("B") else ("Iii", 12)
    count = elst.number("I", 4)
    elst.table(8, count, row_bytes)
    rows = [elst.unpack(layout, 8 + index * row_bytes) for index in range(count)]
    delay_s = Fraction(0)
    for index, (duration, media_time, _) in enumerate(rows):
        if media_time >= 0:
            trim = None
            if movie_timescale and media_duration not in _UNKNOWN_DURATIONS:
                # Sound is coded in whole frames, so its edit often ends a little early.
                padding = timescale // 10 if _handler(trak) == "soun" else 0
                trim = _trim_of(rows, timescale / movie_timescale, media_duration, padding)
            return Edits(delay_s, media_time, count - index - 1, trim)
        if movie_timescale == 0:
            raise elst.invalid("has an empty edit, but the movie's timescale is 0")
        delay_s += Fraction(duration, movie_timescale)
    return Edits(delay_s)


def _trim_of(
    rows: list[tuple[int, ...]], movie_tick: float, media_duration: int, padding: int
) -> Trim | None:
    """Judged by the header's own length, which in a fragmented file covers only a first part."""
    spans: list[tuple[int, int]] = []
    for duration, start, rate in sorted((row for row in rows if row[1] >= 0), key=lambda r: r[1]):
        length = round(duration * movie_tick * abs(rate) / 65536) if duration and rate else None
        end = min(start + (length or media_duration), _LAST_TICK)
        if spans and start <= spans[-1][1] + movie_tick:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    if spans[-1][1] + movie_tick + padding < media_duration:
        return Trim(tuple(spans), media_duration)
    return Trim((*spans[:-1], (spans[-1][0], _LAST_TICK)), media_duration) if spans[1:] else None
