"""The encoders of a render, and the sample entries that describe what they write."""

import io
import struct
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
from av.audio.codeccontext import AudioCodecContext
from av.sidedata.sidedata import Type as SideDataType
from av.video.codeccontext import VideoCodecContext

from fragline.mp4.boxes import BoxScanner
from fragline.mp4.codecs import SampleEntry
from fragline.mp4.movie import Track, read_movie
from stepruntime.decode.decoders import COLOUR_FIELDS

CRF = 18
PRESET = "veryfast"


def output_format(frame: av.VideoFrame) -> str:
    if frame.format.components[0].bits > 8:
        return "yuv420p10le"
    return "yuvj420p" if frame.format.name.startswith("yuvj") else "yuv420p"


def video_encoder(
    like: av.VideoFrame, track: Track, frame_rate: Fraction, sps_id: int
) -> tuple[VideoCodecContext, SampleEntry]:
    """Open an encoder of H.264, or of HEVC for 10 bits, which few players take in H.264.

    There are no B-frames, so each picture comes out in the order in which it went in.
    """
    is_deep = like.format.components[0].bits > 8
    shown = replace(track, matrix=(1, 0, 0, 0, 1)).display_size(like.width, like.height)

    def set_up(encoder: VideoCodecContext) -> None:
        encoder.width, encoder.height, encoder.pix_fmt = like.width, like.height, like.format.name
        encoder.time_base, encoder.framerate = Fraction(1, track.timescale), frame_rate
        encoder.sample_aspect_ratio = Fraction(shown[0], like.width)
        encoder.max_b_frames, encoder.thread_type = 0, "FRAME"
        for name in COLOUR_FIELDS:
            setattr(encoder, name, getattr(like, name))
        options = {"crf": str(CRF), "preset": PRESET, "forced-idr": "1"}
        if is_deep:
            encoder.codec_tag = "hvc1"
            tuning = ["log-level=none", "info=0", "open-gop=0", "bframes=0", *_light_levels(like)]
            encoder.options = options | {"x265-params": ":".join(tuning), "dolbyvision": "0"}
        else:
            tuning = [f"sps-id={sps_id}", *(["interlaced=1"] if like.interlaced_frame else [])]
            encoder.options = options | {"x264-params": ":".join(tuning)}
        encoder.options |= {"a53cc": "0"}  # or captions would be carried over

    return opened_encoder("libx265" if is_deep else "libx264", set_up)


def audio_encoder(rate: int, layout: str, bit_rate: int) -> tuple[AudioCodecContext, SampleEntry]:
    def set_up(encoder: AudioCodecContext) -> None:
        encoder.sample_rate, encoder.layout, encoder.bit_rate = rate, layout, bit_rate
        encoder.time_base = Fraction(1, rate)

    return opened_encoder("aac", set_up)


def opened_encoder(codec: str, set_up: Callable[[Any], None]) -> tuple[Any, SampleEntry]:
    """Open an encoder, and return it with its sample entry."""
    # FFmpeg's muxer is asked for an init, to learn how the codec's setup is written.
    init = io.BytesIO()
    with av.open(init, "w", format="mp4", options={"movflags": "empty_moov"}) as container:
        encoder = container.add_stream(codec).codec_context
        set_up(encoder)
        container.start_encoding()
    scanner = BoxScanner()
    scanner.feed(init.getvalue())
    moov = next(box for box in scanner.finish() if box.type == "moov")
    return encoder, read_movie(moov).tracks[1].entries[0]


def _light_levels(frame: av.VideoFrame) -> list[str]:
    # HDR10's, which a screen needs to show the picture as it was meant.
    found = []
    if display := frame.side_data.get(SideDataType.MASTERING_DISPLAY_METADATA):
        pairs = struct.iter_unpack("ii", bytes(display)[:80])
        *points, least, most = (above / (below or 1) for above, below in pairs)
        red, green, blue, white = (
            f"({x * 50_000:.0f},{y * 50_000:.0f})"
            for x, y in zip(points[::2], points[1::2], strict=True)
        )
        light = f"({most * 10_000:.0f},{least * 10_000:.0f})"
        found.append(f"master-display=G{green}B{blue}R{red}WP{white}L{light}")
    if content := frame.side_data.get(SideDataType.CONTENT_LIGHT_LEVEL):
        found.append("max-cll={},{}".format(*struct.unpack_from("II", bytes(content))))
    return found
