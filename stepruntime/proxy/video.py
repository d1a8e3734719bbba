"""A proxy's pictures: each of the span's, upright, as 8-bit H.264, at its own millisecond."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, pairwise

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace

from fragline.bitstream import h264
from fragline.mp4.codecs import SampleEntry
from fragline.mp4.movie import Edits, Track
from fragline.spans import Span
from stepruntime.decode.source import SampleSource
from stepruntime.decode.video.decode_units import DecodeUnit, decode_units
from stepruntime.decode.video.decoder import Decoder
from stepruntime.decode.video.display import BT709, Display, upright
from stepruntime.errors import StepError
from stepruntime.render.encoders import opened_encoder
from stepruntime.render.fragments import Packet

_LONGEST_SIDE = 1920
_MAX_BYTES = 128 << 20
_TIME_BASE = Fraction(1, 1000)
_UNIT_MATRIX = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
# A player's range requests may reach several servers, so all must write the same bytes. That takes
# a fixed number of threads. Short GOPs make a step back by one frame quick.
_THREAD_COUNT = 3
_OPTIONS = {
    "preset": "superfast",
    "crf": "23",
    "a53cc": "0",
    "x264-params": "keyint=30:scenecut=0:cpu-independent=1",
}


def encode_video(source: SampleSource, span: Span) -> tuple[Track, list[Packet]]:
    """Return the proxy's video track and its packets. Its ticks are milliseconds."""
    stored, pictures = source.track_job.track, _pictures(source, span)
    first = next(pictures, None)
    if first is None:
        raise StepError("decode_failed", "No picture of this span can be decoded.")
    size = _size_of(stored, first[1])
    encoder, entry = _encoder(size)
    # The first picture is a still until its time has come.
    still = [(span[0], first[1])] if first[0] > span[0] else []
    display = Display("yuv420p", then=upright(stored))
    unturned = size[::-1] if stored.rotation in (90, 270) else size
    coded: list[av.Packet[av.VideoStream]] = []
    times_ms, byte_count = [], 0
    for time_ms, decoded in chain(still, [first], pictures):
        if time_ms >= span[1]:
            break
        frame = display.show(decoded, *unturned)
        times_ms.append(max(0, time_ms - span[0]))
        frame.pts, frame.time_base, frame.pict_type = times_ms[-1], _TIME_BASE, PictureType.NONE
        coded += (made := encoder.encode(frame))
        if (byte_count := byte_count + sum(each.size for each in made)) > _MAX_BYTES:
            raise StepError("too_large", f"It would exceed {_MAX_BYTES >> 20} MiB.")
    coded += encoder.encode(None)
    shown = pairwise([*times_ms, span[1] - span[0]])
    packets = [
        Packet(start, end - start, 0, each.is_keyframe, _as_sample(bytes(each)))
        for (start, end), each in zip(shown, coded, strict=True)
    ]
    shape = replace(stored, matrix=_UNIT_MATRIX, header_size=(size[0] << 16, size[1] << 16))
    track = replace(shape, id=1, timescale=1000, entries=(entry,), stsd_version=0, edits=Edits())
    return track, packets


def _pictures(source: SampleSource, span: Span) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield the span's pictures with their times, from the one on screen as the span starts.

    If the video starts after the span, that is its first picture alone.
    """
    clock, decoder = source.track_job.clock, Decoder(source)
    found: dict[int, tuple[DecodeUnit, int]] = {}  # by time, the unit and the picture's number
    for unit in decode_units(source.samples(clock.last_tick_by(span[1]))):
        for picture in unit.shown if unit.feed else ():
            time_ms = clock.to_ms(picture.start)
            is_next = time_ms < span[1] and time_ms > next(reversed(found), time_ms)
            if is_next and time_ms <= span[0]:
                found.clear()
            if is_next or not found:
                found[time_ms] = (unit, picture.number)
    for unit in {id(each): each for each, _ in found.values()}.values():
        times_ms = {number: ms for ms, (its, number) in found.items() if its is unit}
        last_ms = None
        for picture, frame in decoder.decode(unit, times_ms.keys()):
            if last_ms is None or times_ms[picture.number] > last_ms:
                last_ms = times_ms[picture.number]
                yield last_ms, frame


def _size_of(track: Track, frame: av.VideoFrame) -> tuple[int, int]:
    shown = track.display_size(frame.width, frame.height)
    scale = min(1, _LONGEST_SIDE / max(shown))
    width, height = (max(16, round(side * scale / 2) * 2) for side in shown)
    return width, height


def _encoder(size: tuple[int, int]) -> tuple[VideoCodecContext, SampleEntry]:
    def set_up(encoder: VideoCodecContext) -> None:
        encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
        encoder.time_base, encoder.framerate = _TIME_BASE, Fraction(30)
        encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
        encoder.color_primaries = encoder.color_trc = BT709
        encoder.max_b_frames, encoder.options = 0, dict(_OPTIONS)
        encoder.thread_type, encoder.thread_count = "FRAME", _THREAD_COUNT

    return opened_encoder("libx264", set_up)


def _as_sample(data: bytes) -> bytes:
    return h264.as_sample(h264.needed(h264.units_between_start_codes(data)))
