"""The cameras of a recording. Each becomes a file: its video track, and all the shared tracks."""

from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from fragline.mp4.boxes import Box
from fragline.mp4.movie import (
    MAX_TRACKS,
    Movie,
    Track,
    kind_of,
    read_tracks,
    sample_count_of,
    track_id_of,
    traks_in,
)
from fragline.mp4.sample_table import read_samples
from fragline.mp4.samples import TrackRun

MAX_CAMERAS = 8
MAX_INDEX_BYTES = 1 << 30
MAX_RECORDING_TRACKS = 256

_MOST_REORDERED = 32
_LOOKED_AT_BYTES = 1 << 16


class Cameras(NamedTuple):
    movies: list[Movie]  # one, if the recording has no picture
    left_out: list[str]  # a sentence on each track that none has


def read_cameras(moov: Box) -> Cameras:
    traks = traks_in(moov, MAX_RECORDING_TRACKS)
    reasons = {} if moov.find("mvex") else _unusable(traks)
    movie = read_tracks(moov, [trak for trak in traks if track_id_of(trak) not in reasons])
    videos = [track for track in movie.tracks.values() if track.kind == "video"]
    shared = [track for track in by_worth(movie) if track.kind != "video"]
    room = MAX_TRACKS - bool(videos)
    for track in videos[MAX_CAMERAS:]:
        reasons[track.id] = f"a recording has at most {MAX_CAMERAS} cameras"
    reasons |= {track.id: f"a file has at most {MAX_TRACKS}" for track in shared[room:]}
    movies = [_with_only(movie, [video, *shared[:room]]) for video in videos[:MAX_CAMERAS]]
    left_out = [f"Track {id_} is left out: {reason}." for id_, reason in sorted(reasons.items())]
    return Cameras(movies or [_with_only(movie, shared[:room])], left_out)


def by_worth(movie: Movie) -> list[Track]:
    """Return the tracks: video, then audio, then captions and data."""
    return sorted(movie.tracks.values(), key=lambda t: (t.kind != "video", not t.is_media))


def shared_zero_s(moov: Box, cameras: Cameras) -> Fraction | None:
    """Return when the first of several cameras starts to show, which is zero for them all."""
    starts_s = []
    for video in (movie.first("video") for movie in cameras.movies):
        if video and (samples := list(islice(read_samples(moov, video), _MOST_REORDERED))):
            start = TrackRun.of(video.id, 0, samples).timing().start - (video.edits.media_time or 0)
            start = start if video.edits.media_time is None else max(0, start)
            starts_s.append(video.edits.delay_s + Fraction(start, video.timescale))
    return min(starts_s) if len(starts_s) > 1 else None


def _with_only(movie: Movie, tracks: list[Track]) -> Movie:
    ids = {track.id for track in tracks}
    return replace(movie, tracks={n: track for n, track in movie.tracks.items() if n in ids})


def _unusable(traks: list[Box]) -> dict[int, str]:
    """Return, by track, why it is no part of the footage."""
    reasons = {track_id_of(t): "the camera never filled it" for t in traks if _is_unfilled(t)}
    videos = [trak for trak in traks if kind_of(trak) == "video"]
    chapter_ids = {track_id for trak in traks for track_id in _chapter_ids(trak)}
    covers = [t for t in videos if sample_count_of(t) <= 1 or track_id_of(t) in chapter_ids]
    covers = covers if len(covers) < len(videos) else covers[1:]
    return reasons | {track_id_of(trak): "it is a cover picture" for trak in covers}


def _is_unfilled(trak: Box) -> bool:
    """Return whether a sound track lists chunks, and all at offset 0, where no sample can be."""
    if kind_of(trak) != "audio":
        return False
    stbl = trak.require("mdia", "minf", "stbl")
    chunks = stbl.find("stco") or stbl.find("co64")
    offsets = chunks.payload[8:_LOOKED_AT_BYTES] if chunks else b""
    return len(offsets) > 0 and not any(offsets)


def _chapter_ids(trak: Box) -> list[int]:
    tref = trak.find("tref")
    chap = tref and tref.find("chap")
    count = min(len(chap.payload) // 4, MAX_RECORDING_TRACKS) if chap else 0
    return list(chap.unpack(f"{count}I")) if chap else []
