"""The `moov` box: a file's tracks and how each is to be shown."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.codecs import SampleEntry, read_sample_entries

MAX_TRACKS = 8
MAX_STSD_BYTES = 256 << 10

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


class Edits(NamedTuple):
    """The part of an edit list that counts: leading empty edits, and the first `media_time`."""

    delay_s: Fraction = Fraction(0)
    media_time: int | None = None  # in track ticks; samples that end by then are hidden
    ignored_count: int = 0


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
    timescale, language = mdhd.unpack("16xI8xH" if mdhd.number("B") else "8xI4xH", 4)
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
        edits=_read_edits(trak, movie_timescale),
        defaults=defaults.get(track_id, SampleDefaults()),
        language=language,
        matrix=tuple(matrix),
        header_size=(width, height),
    )


def _read_edits(trak: Box, movie_timescale: int) -> Edits:
    edts = trak.find("edts")
    elst = edts.find("elst") if edts else None
    if elst is None:
        return Edits()
    layout, row_bytes = ("Qq", 20) if elst.number("B") else ("Ii", 12)
    count = elst.number("I", 4)
    elst.table(8, count, row_bytes)
    delay_s = Fraction(0)
    for index in range(count):
        duration, media_time = elst.unpack(layout, 8 + index * row_bytes)
        if media_time >= 0:
            return Edits(delay_s, media_time, count - index - 1)
        if movie_timescale == 0:
            raise elst.invalid("has an empty edit, but the movie's timescale is 0")
        delay_s += Fraction(duration, movie_timescale)
    return Edits(delay_s)
