"""The `moov` box: a file's tracks and how each is to be shown."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.codecs import SampleEntry, read_sample_entries

MAX_TRACKS = 8
MAX_STSD_BYTES = 256 << 10
OPEN_END = 2**63 - 1  # of an edit that lasts as long as its track

_UNKNOWN_DURATIONS = (0, 2**32 - 1, 2**64 - 1)
_NORMAL_RATE = 1 << 16
_MOST_PADDING_S = Fraction(1, 10)  # sound is coded in whole frames, so its edit often ends early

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


class Part(NamedTuple):
    """A span of a track that its edit list shows. Times are in the track's ticks."""

    start: int
    end: int
    at: int = 0  # when it is shown, counted from the first part


class Edits(NamedTuple):
    """A track's edit list. docs/reference/time.md says how it is read."""

    delay_s: Fraction = Fraction(0)
    media_time: int | None = None  # in track ticks; what comes before is hidden
    parts: tuple[Part, ...] = ()  # in the order of showing; none if only the start is hidden
    media_duration: int = 0  # from `mdhd`, which shows that the parts leave something out
    speed_change_count: int = 0

    @property
    def has_cuts(self) -> bool:
        return len(self.parts) > 1

    @property
    def end(self) -> int | None:
        """Return the tick from which a track with one part is hidden."""
        return self.parts[0].end if len(self.parts) == 1 else None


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
        """Return degrees to turn the picture clockwise, after mirroring it if `is_mirrored`."""
        c, d = self.matrix[3:5]  # where "down" goes, which mirroring left to right leaves alone
        if abs(c) > abs(d):
            return 90 if c < 0 else 270
        return 180 if d < 0 else 0

    @property
    def is_mirrored(self) -> bool:
        a, b, _, c, d = self.matrix[:5]
        return a * d - b * c < 0

    def display_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the size on screen of a decoded picture: upright, with square pixels."""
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
    duration_ms: int = 0  # as its header says, if it does

    def first(self, kind: TrackKind) -> Track | None:
        return next((track for track in self.tracks.values() if track.kind == kind), None)

    @property
    def has_cuts(self) -> bool:
        """Return whether an edit list joins several parts of the picture or the sound."""
        return any(track.edits.has_cuts for track in self.tracks.values() if track.is_media)


def read_movie(moov: Box) -> Movie:
    """Read the `moov` of one file, refusing a set of tracks that a file cannot have."""
    traks = traks_in(moov, MAX_TRACKS)
    if (count := sum(kind_of(trak) == "video" for trak in traks)) > 1:
        message = f"The file has {count} video tracks. Send it whole, and not as fragments."
        raise Refusal("unsupported_tracks", message)
    return read_tracks(moov, traks)


def traks_in(moov: Box, most: int) -> list[Box]:
    moov.check_nesting()
    traks = [box for box in moov.children() if box.type == "trak"]
    if not 1 <= len(traks) <= most:
        raise Refusal("unsupported_tracks", f"The file has {len(traks)} tracks; it needs 1-{most}.")
    return traks


def read_tracks(moov: Box, traks: list[Box]) -> Movie:
    """Read a `moov` as though it had only these tracks."""
    if not any(kind_of(trak) in ("video", "audio") for trak in traks):
        raise Refusal("unsupported_tracks", "The file has neither audio nor video.")
    mvhd = moov.require("mvhd")
    created_s, timescale, duration = mvhd.unpack("Q8xIQ" if mvhd.number("B") else "I4xII", 4)
    duration_ms = 0 if duration in _UNKNOWN_DURATIONS else duration * 1000 // (timescale or 1000)
    mvex = moov.find("mvex")
    defaults = {
        trex.number("I", 4): SampleDefaults(*trex.unpack("4I", 8))
        for trex in (mvex.children() if mvex else ())
        if trex.type == "trex"
    }
    tracks: dict[int, Track] = {}
    for trak in traks:
        track = read_track(trak, timescale, defaults)
        if track.id in tracks:
            raise trak.invalid(f"repeats the track id {track.id}")
        tracks[track.id] = track
    # A recorder that puts samples in a fragmented file's `moov` wrote it before it knew the end.
    is_provisional = mvex is not None and any(map(sample_count_of, traks))
    if is_provisional or not any(map(_is_trimmed, tracks.values())):
        tracks = {n: replace(track, edits=_open_ended(track.edits)) for n, track in tracks.items()}
    return Movie(tracks, timescale or 1000, mvex is not None, created_s, duration_ms)


def kind_of(trak: Box) -> TrackKind:
    return _KINDS.get(_handler(trak), "data")


def _handler(trak: Box) -> str:
    handler: bytes = trak.require("mdia", "hdlr").unpack("4s", 8)[0]
    return handler.decode("latin-1")


def track_id_of(trak: Box) -> int:
    tkhd = trak.require("tkhd")
    return tkhd.number("I", 20 if tkhd.number("B") else 12)


def trak_of(moov: Box, track_id: int) -> Box:
    return next(b for b in moov.children() if b.type == "trak" and track_id_of(b) == track_id)


def read_track(trak: Box, movie_timescale: int, defaults: dict[int, SampleDefaults]) -> Track:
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
    elst.check_table(8, count, row_bytes)
    rows = [elst.unpack(layout, 8 + index * row_bytes) for index in range(count)]
    # A duration of 0 means "to the end" in the last edit, and shows nothing in any other.
    real = [n for n, row in enumerate(rows) if row[1] >= 0]
    real = [n for n in real if rows[n][0] or n == real[-1]]
    delay = sum(row[0] for row in rows[: real[0] if real else count])
    if delay and movie_timescale == 0:
        raise elst.invalid("has an empty edit, but the movie's timescale is 0")
    edits = Edits(Fraction(delay, movie_timescale or 1), rows[real[0]][1] if real else None)
    if not real or movie_timescale == 0:
        return edits
    movie_tick = timescale / movie_timescale
    parts = _parts_of(rows[real[0] : real[-1] + 1], movie_tick)
    media_duration = 0 if media_duration in _UNKNOWN_DURATIONS else media_duration
    if len(parts) == 1 and parts[0].end - parts[0].start + movie_tick >= media_duration:
        parts = []  # it is as long as the media, but for rounding
    speed_change_count = sum(rows[n][2] != _NORMAL_RATE for n in real)
    return Edits(*edits[:2], tuple(parts), media_duration, speed_change_count)


def _parts_of(rows: list[tuple[int, ...]], movie_tick: float) -> list[Part]:
    """Return what the edits show, at its recorded speed. Edits that continue each other are one."""
    parts: list[Part] = []
    position = 0.0
    for number, (duration, start, rate) in enumerate(rows, 1):
        length = duration * movie_tick * (rate / _NORMAL_RATE if rate > 0 and start >= 0 else 1)
        if start >= 0 and (duration or number == len(rows)):
            end = min(start + max(round(length), 1), OPEN_END) if duration else OPEN_END
            part = Part(start, end, round(position))
            if parts and _continues(parts[-1], part, movie_tick):
                part = parts.pop()._replace(end=end)
            parts.append(part)
        position += length
    return parts


def _continues(first: Part, second: Part, movie_tick: float) -> bool:
    pause = second.at - first.at - (first.end - first.start)
    return max(abs(second.start - first.end), abs(pause)) <= max(movie_tick, 1)


def sample_count_of(trak: Box) -> int:
    stbl = trak.require("mdia", "minf", "stbl")
    sizes = stbl.find("stsz") or stbl.find("stz2")
    return sizes.number("I", 8) if sizes else 0


def _is_trimmed(track: Track) -> bool:
    """Return whether the edit list hides more than a sound codec's padding."""
    edits = track.edits
    if track.kind == "audio" and edits.end is not None:
        return edits.media_duration - edits.end > _MOST_PADDING_S * track.timescale
    return track.is_media and bool(edits.parts)


def _open_ended(edits: Edits) -> Edits:
    if not edits.has_cuts:
        return edits._replace(parts=())
    return edits._replace(parts=(*edits.parts[:-1], edits.parts[-1]._replace(end=OPEN_END)))
