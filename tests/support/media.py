"""Real media for tests: files from many producers, and clips that PyAV encodes."""

import io
import json
import os
import shutil
import struct
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest

SHARED_MEDIA = Path(
    os.environ.get("TEST_MEDIA") or Path(__file__).resolve().parents[3] / "shared" / "media"
)
FRAGMENTED = "frag_keyframe+empty_moov+default_base_moof+skip_trailer"


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_ffmpeg():
    need(shutil.which("ffmpeg"), "the ffmpeg program, as an independent judge")


def real(name):
    need(
        (SHARED_MEDIA / name).exists(),
        "the collection of real media; see docs/internals/contributing.md",
    )
    return SHARED_MEDIA / name


def real_names(*patterns):
    """For `parametrize`. Without the collection, one test remains to skip or fail."""
    found = {path.name for pattern in patterns for path in SHARED_MEDIA.glob(pattern)}
    return sorted(found) or ["absent"]


def manifest(name):
    entries = json.loads(real("manifest.json").read_bytes())["files"]
    return next(entry for entry in entries if entry["name"] == name)


def ground_truth(name):
    return manifest(name)["ground_truth"]


def top_boxes(data):
    at = 0
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        size = struct.unpack_from(">Q", data, at + 8)[0] if size == 1 else size
        yield kind, data[at : at + size]
        at += size


def split(data):
    """The init, and a body for each `moof`."""
    parts = [b""]
    for kind, box in top_boxes(data):
        if kind == b"moof":
            parts.append(b"")
        parts[-1] += box
    return parts[0], parts[1:]


@cache
def clip(seconds=6, audio=True, cuts=(), movflags=FRAGMENTED, x264="", gop=10, chunk_ms=None):
    """160x96 at 10 frames a second. `cuts` are frame numbers; a bar's place tells each frame."""
    out = io.BytesIO()
    options = {"movflags": movflags} if movflags else {}
    if chunk_ms:
        options["frag_duration"] = str(chunk_ms * 1000)
    with av.open(out, "w", format="mp4", options=options) as container:
        video = container.add_stream("libx264", rate=10)
        video.width, video.height, video.pix_fmt = 160, 96, "yuv420p"
        video.codec_context.thread_count = 1
        tuning = f"keyint={gop}:min-keyint={gop}:scenecut=0:{x264 or 'bframes=0'}"
        video.options = {"preset": "veryfast", "crf": "18", "x264-params": tuning}
        sound = container.add_stream("aac", rate=16000, layout="mono") if audio else None
        for number in range(round(seconds * 10)):
            picture = np.full((96, 160), (40, 190)[sum(c <= number for c in cuts) % 2], np.uint8)
            picture[:16] = 0
            picture[:16, number % 40 * 4 :][:, :4] = 255
            frame = av.VideoFrame.from_ndarray(picture, "gray")
            frame.pts, frame.time_base = number, Fraction(1, 10)
            container.mux(video.encode(frame))
            if sound:
                container.mux(sound.encode(_tone(number * 1600)))
        for stream in container.streams:
            container.mux(stream.encode(None))
    return out.getvalue()


@cache
def as_stream(data, **options):
    """The same samples as MPEG-TS."""
    out = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(out, "w", "mpegts", options) as target:
        streams = [target.add_stream_from_template(each) for each in source.streams]
        for packet in filter(lambda each: each.size, source.demux()):
            packet.stream = streams[packet.stream_index]
            target.mux(packet)
    return out.getvalue()


def late_moov(data):
    """Where an ordinary MP4's index starts, if that is its last box."""
    *_, (kind, box) = top_boxes(data)
    return len(data) - len(box) if kind == b"moov" else None


def by_track(seconds):
    """The init, then the video's and the audio's fragments: one of each a second."""
    init, fragments = split(clip(seconds, movflags=FRAGMENTED + "+separate_moof"))
    track_of = {body: body[body.index(b"tfhd") + 11] for body in fragments}
    return init, *([body for body in fragments if track_of[body] == n] for n in (1, 2))


def _tone(first_sample):
    wave = np.sin(np.arange(first_sample, first_sample + 1600, dtype=np.float32) / 5) / 4
    frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = 16000, first_sample, Fraction(1, 16000)
    return frame


def grays(data, **size):
    """Every picture of a video or a JPEG."""
    with av.open(io.BytesIO(data)) as container:
        return [frame.to_ndarray(format="gray", **size) for frame in container.decode(video=0)]


def number_shown(gray):
    """Which frame of a `clip` this is, modulo 40."""
    return int(gray[8].reshape(40, 4).sum(axis=1).argmax())


def packets(data, kind):
    """As FFmpeg reads them, hidden ones included."""
    with av.open(io.BytesIO(data), options={"ignore_editlist": "1"}) as container:
        streams = [stream for stream in container.streams if stream.type == kind]
        return [bytes(p) for p in container.demux(streams[0]) if p.size] if streams else []
