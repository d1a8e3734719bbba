"""Reads the start of a stream until each of its tracks has shown its format."""

from typing import Literal, NamedTuple

from fragline.bitstream.video import SYNTAXES
from fragline.mp4.cameras import MAX_CAMERAS
from fragline.mp4.codecs import SampleEntry
from fragline.mp4.movie import MAX_TRACKS, Edits, Movie, SampleDefaults, Track, TrackKind
from fragline.mp4.write import UNIT_MATRIX, sound_entry, video_entry
from fragline.mpegts.pictures import pictures_in
from fragline.mpegts.program import CLOCK_RATE, Program, Slot, unwrapped
from fragline.mpegts.sound import frames_in

MOST_WAIT_S = 30

_UNDETERMINED_LANGUAGE = 0x55C4
_LARGEST_SIDE = 0xFFFF
_LEAST_LOOK_S = 0.5  # for a track of an unknown type to show whether it is sound


class Camera(NamedTuple):
    movie: Movie
    slots: dict[int, Slot]  # by track, with the video first


class Survey(NamedTuple):
    cameras: list[Camera]
    first_ticks: int  # when the first keyframe of any camera is shown
    tables: bytes  # the first PAT and PMT, which name the tracks of packets before them too


class _Found(NamedTuple):
    entry: SampleEntry
    first_ticks: int = 0


Verdict = Literal["wait", "convert"]


def survey(program: Program, is_all: bool, may_go_without: bool) -> Survey | Verdict:
    """Return the tracks, or say that more must come, or that only a conversion can read them.

    `is_all` says that no more can be looked at. Sound that has not begun in time leaves the file to
    a conversion, unless it `may_go_without`.
    """
    videos = [slot for slot in program.slots if slot.kind == "video"]
    sounds = [slot for slot in program.slots if slot.kind == "audio"]
    stamps = [pes.pts for slot in videos[:1] for pes in program.tracks[slot] if pes.pts is not None]
    seen_s = (unwrapped(stamps[-1], stamps[0]) - stamps[0]) / CLOCK_RATE if stamps else 0
    is_over = is_all or seen_s > MOST_WAIT_S
    is_usual = 0 < len(videos) <= MAX_CAMERAS and len(sounds) < MAX_TRACKS
    if not program.is_plain or (program.slots and not is_usual):
        return "convert"
    found = {slot: _picture_of(program, slot) for slot in videos}
    found |= {slot: _sound_of(program, slot) for slot in sounds}
    if "convert" in found.values():
        return "convert"
    known = {slot: each for slot, each in found.items() if isinstance(each, _Found)}
    if not videos or len(known) < len(found) or 0 <= seen_s < _LEAST_LOOK_S:
        if not is_over:
            return "wait"
        if not videos or any(slot not in known for slot in (videos if may_go_without else found)):
            return "convert"
    ids = {slot: number for number, slot in enumerate([*videos, *sounds], 1)}
    shared = [slot for slot in sounds if slot in known]
    cameras = [_camera({ids[s]: s for s in (video, *shared)}, known) for video in videos]
    near = known[videos[0]].first_ticks
    first_ticks = min(unwrapped(known[slot].first_ticks, near) for slot in videos)
    return Survey(cameras, first_ticks, program.carried_to(0, []))


def _picture_of(program: Program, slot: Slot) -> _Found | Verdict:
    syntax, track = SYNTAXES[slot.codec](), program.tracks[slot]
    pictures = pictures_in(track, syntax, (track[0].pts or 0) if track else 0)
    if sum(each.pts is None for each in pictures) > 2 + len(pictures) // 2:
        return "convert"  # only a decoder can tell in which order they are shown
    for picture in pictures:
        syntax.learn(picture.units)
        if picture.is_keyframe and picture.pts is not None and (setup := syntax.setup()):
            is_whole = syntax.is_intra(next(filter(syntax.is_slice, picture.units)))
            has_size = all(0 < side <= _LARGEST_SIDE for side in setup.size)
            if setup.may_have_fields or not (is_whole and has_size):
                return "convert"
            return _Found(video_entry(setup), picture.pts)
    return "wait"


def _sound_of(program: Program, slot: Slot) -> _Found | Verdict:
    for pes in program.tracks[slot]:
        for _, frame in frames_in(pes.data, slot.codec):
            return _Found(sound_entry(frame.setup))
    return "convert" if len(program.tracks[slot]) > 16 else "wait"


def _camera(slots: dict[int, Slot], found: dict[Slot, _Found]) -> Camera:
    tracks = {number: _track(number, found[slot].entry) for number, slot in slots.items()}
    return Camera(Movie(tracks, 1000, True, 0), slots)


def _track(track_id: int, entry: SampleEntry) -> Track:
    kind: TrackKind = "video" if entry.width else "audio"
    return Track(
        id=track_id,
        kind=kind,
        handler="vide" if entry.width else "soun",
        timescale=entry.sample_rate or CLOCK_RATE,
        entries=(entry,),
        stsd_version=0,
        edits=Edits(),
        defaults=SampleDefaults(),
        language=_UNDETERMINED_LANGUAGE,
        matrix=UNIT_MATRIX,
        header_size=(entry.width << 16, entry.height << 16),
    )
