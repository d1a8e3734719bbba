"""Tries each lender's codec settings on an unfinished MP4, and writes a `moov` if they fit."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice, pairwise
from typing import IO

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext

from fragline.bitstream import h264, hevc
from fragline.bitstream.video import SYNTAXES
from fragline.mp4.codecs import visual_boxes
from fragline.mp4.layout import layout_of
from fragline.mp4.movie import Edits, Track
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.write import PlainTrack, plain_moov
from stepruntime.convert.rebuild.pictures import Camera, Picture, ReadAt, Scanner
from stepruntime.convert.rebuild.sound import sound_in
from stepruntime.decode.decoders import open_decoder
from stepruntime.errors import StepError
from stepruntime.process.protocol import Lender, RebuildJob, Rebuilt

_PICTURES_TRIED = 16
_MOST_CROP = 32  # by which the size in a sample entry may differ from the pictures'
_SOUND_SLACK_S = 1.5  # a camera writes sound in chunks, ahead of its pictures or behind them
_NO_SOUND = "The sound cannot be told from the other bytes between the pictures, and is left out."


def rebuild(file: IO[bytes], job: RebuildJob, note_progress: Callable[[], None]) -> Rebuilt | None:
    def read_at(offset: int, count: int) -> bytes:
        note_progress()
        file.seek(offset)
        return file.read(count)

    layout = layout_of(read_at, job.byte_size)
    # The `mdat`'s own size may be the one that it was begun with.
    media = range(layout.media_start or 0, job.byte_size)
    for lender in job.lenders:
        try:
            if rebuilt := _with_settings_of(lender, read_at, media):
                return rebuilt
        except StepError as error:
            if error.code != "decode_failed":  # which is about the lender's settings
                raise
    return None


def _with_settings_of(lender: Lender, read_at: ReadAt, media: range) -> Rebuilt | None:
    videos = [track for movie in lender.movies if (track := movie.first("video"))]
    if not all(track.codec in SYNTAXES for track in videos):
        return None
    cameras = [Camera(SYNTAXES[track.codec](_sets_of(track))) for track in videos]
    scan = Scanner(read_at, media, cameras).pictures()
    found = list(islice(scan, _PICTURES_TRIED))
    if not (found and _all_decode(videos, cameras, read_at)):
        return None
    if not all(_uses_all_bytes(*each, read_at) for each in zip(videos, cameras, strict=True)):
        return None
    found += scan
    for pictures in (camera.pictures for camera in cameras if camera.pictures[1:]):
        if pictures[-1].slice_count < pictures[-2].slice_count:  # the power went in it
            pictures.pop()
    # Only a decoder can confirm that each picture was given to the right camera.
    if cameras[1:] and not _all_decode(videos, cameras, read_at):
        return None
    tracks = [
        _plain(replace(track, edits=Edits()), list(_samples_of(camera, ticks)))
        for track, camera, ticks in zip(videos, cameras, lender.frame_ticks, strict=True)
        if camera.pictures
    ]
    count = sum(len(camera.pictures) for camera in cameras)
    message = f"It has no index. {count} pictures were found with the settings of {lender.file_id}."
    warnings = [("index_rebuilt", message, 1)]
    if sound := lender.movies[0].first("audio"):
        if heard := _sound_of(sound, found, media, read_at, tracks[0].shown_s):
            tracks.append(heard)
        else:
            warnings.append(("track_dropped", _NO_SOUND, 1))
    return Rebuilt(plain_moov(tracks, 1000), warnings)


def _sets_of(track: Track) -> list[bytes]:
    boxes = visual_boxes(track.entries[0])
    if track.codec == "h264":
        return list(h264.Parameters.read(boxes["avcC"]).sets.values())
    return hevc.units_in(boxes["hvcC"])[0]


def _all_decode(videos: Sequence[Track], cameras: Sequence[Camera], read_at: ReadAt) -> bool:
    """Return whether the pictures so far decode without a fault, at the lender's size."""
    for track, camera in zip(videos, cameras, strict=True):
        samples = (read_at(each.offset, each.end - each.offset) for each in camera.pictures)
        size, is_any_shown = (track.entries[0].width, track.entries[0].height), False
        for frame in _decoded(track, samples):
            if frame is None or math.dist((frame.width, frame.height), size) > _MOST_CROP:
                return False
            is_any_shown = True
        if camera.pictures and not is_any_shown:
            return False
    return True


def _uses_all_bytes(track: Track, camera: Camera, read_at: ReadAt) -> bool:
    """Return whether damage near the end of the first picture shows.

    With the settings of a smaller picture, a decoder stops early and finds no fault.
    """
    for first in camera.pictures[:1]:
        units = list(h264.units_of(read_at(first.offset, first.end - first.offset), 4))
        number = max(n for n, unit in enumerate(units) if camera.syntax.is_slice(unit))
        end = len(units[number].rstrip(b"\0\3")) * 24 // 25
        damaged = [*units[:number], units[number][: end - 4] + b"\x5a" * 4, *units[number + 1 :]]
        whole, other = (next(_decoded(track, [h264.as_sample(u)]), None) for u in (units, damaged))
        if whole and other:
            pixels, others = (frame.to_ndarray(format="rgb24") for frame in (whole, other))
            return not np.array_equal(pixels, others)
    return True


def _decoded(track: Track, samples: Iterable[bytes]) -> Iterator[av.VideoFrame | None]:
    """Yield the frames, and None for a fault."""
    decoder = open_decoder(track, 1, {"err_detect": "+explode+bitstream+buffer"})
    assert isinstance(decoder, VideoCodecContext)
    try:
        for packet in chain(map(av.Packet, samples), [None]):
            yield from (None if frame.is_corrupt else frame for frame in decoder.decode(packet))
    except av.FFmpegError:
        yield None


def _samples_of(camera: Camera, frame_ticks: int) -> Iterator[Sample]:
    places = camera.places[: len(camera.pictures)]
    ranks = {place: rank for rank, place in enumerate(sorted(places))}
    for number, (picture, place) in enumerate(zip(camera.pictures, places, strict=True)):
        size, shift = picture.end - picture.offset, (ranks[place] - number) * frame_ticks
        yield Sample(picture.offset, size, frame_ticks, shift, picture.is_keyframe, 1)


def _sound_of(
    track: Track, pictures: list[Picture], media: range, read_at: ReadAt, shown_s: Fraction
) -> PlainTrack | None:
    """Return the sound, if there is about as much of it as of the picture."""
    gaps = [range(media.start, pictures[0].offset)]
    gaps += [range(before.end, after.offset) for before, after in pairwise(pictures)]
    if track.codec == "aac":  # any bytes are PCM, even those of a picture that was cut short
        gaps.append(range(pictures[-1].end, media.stop))
    samples = sound_in(filter(None, gaps), read_at, track)
    heard_s = sum(sample.duration for sample in samples) / track.timescale
    if not samples or abs(heard_s - shown_s) > _SOUND_SLACK_S + 0.02 * shown_s:
        return None
    return _plain(replace(track, edits=Edits(media_time=track.edits.media_time)), samples)


def _plain(track: Track, samples: list[Sample]) -> PlainTrack:
    ends = [sample.offset + sample.size for sample in samples]
    starts = [n for n, sample in enumerate(samples) if not n or sample.offset != ends[n - 1]]
    chunks = [TrackRun.of(track.id, None, samples[a:b]) for a, b in pairwise([*starts, len(ends)])]
    shown_s = Fraction(sum(sample.duration for sample in samples), track.timescale)
    return PlainTrack(replace(track, entries=track.entries[:1]), chunks, shown_s)
