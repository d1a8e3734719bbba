"""Recordings as cameras write them. The ffmpeg program makes them, and judges what is served."""

import struct
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.support.judge import ffmpeg
from tests.support.media import SHARED_MEDIA, need, top_boxes

DASHCAM = SHARED_MEDIA.parent / "dashcam" / "files"
H264 = "-c:v libx264 -preset ultrafast -g 10 -pix_fmt yuv420p"
REORDERED = "-c:v libx264 -preset veryfast -g 10 -bf 2 -sc_threshold 0 -pix_fmt yuv420p"
HEVC = (
    "-c:v libx265 -preset ultrafast -pix_fmt yuv420p "
    "-x265-params log-level=none:keyint=10:scenecut=0"
)
TWO_CAMERAS = "-map 0 -map 2 -map 1"


def dashcam(name):
    need((DASHCAM / name).exists(), "the dashcam files; see docs/internals/contributing.md")
    return DASHCAM / name


@cache
def made(suffix, options=H264, seconds=4, size="160x96", maps="-map 0 -map 1"):
    """Input 0 is a moving picture, 1 is noise, and 2 is another picture."""
    picture = f"s={size}:r=10:d={seconds}"
    noise = f"anoisesrc=r=16000:d={seconds}:seed=1:c=brown"
    inputs = (f"testsrc2={picture}", noise, f"testsrc={picture}")
    with tempfile.TemporaryDirectory() as folder:
        sources = [word for each in inputs for word in ("-f", "lavfi", "-i", each)]
        ffmpeg(*sources, *maps.split(), *options.split(), path := Path(folder) / f"made.{suffix}")
        return path.read_bytes()


def box(kind, payload):
    return struct.pack(">I", len(payload) + 8) + kind + payload


def place_of(data, kind):
    at = 0
    for its_kind, whole in top_boxes(data):
        if its_kind == kind:
            return range(at, at + len(whole))
        at += len(whole)
    raise LookupError(kind)


def unfinished(data, share=0.9):
    """As a power cut leaves it: with no `moov`, an `mdat` of size 0, and a part of the media."""
    mdat = place_of(data, b"mdat")
    head = b"".join(whole for kind, whole in top_boxes(data[: mdat.start]) if kind != b"moov")
    return head + bytes(4) + data[mdat.start + 4 : mdat[int((len(mdat) - 1) * share)] + 1]


def _read(data, before, after):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return ffmpeg(*before, "-noautorotate", "-i", file.name, *after.split(), "-")


@cache
def decoded(data, stream="v:0", *before):
    """Each frame's time in milliseconds, and its hash."""
    output = f"-map 0:{stream} -vsync passthrough -enc_time_base 1/1000 -f framecrc"
    lines = _read(data, before, output).decode().splitlines()
    return [(int(row[2]), row[5]) for row in (each.split(",") for each in lines if each[0] != "#")]


def wave(data):
    """The sound at 16 kHz."""
    return np.frombuffer(_read(data, (), "-vn -ac 1 -ar 16000 -f f32le"), np.float32)


def likeness(first, second):
    return np.corrcoef(first, second)[0, 1]


def hashes(frames):
    return [crc for _, crc in frames]


def assert_same_pictures(ours, theirs):
    assert hashes(ours) == hashes(theirs)
    steps = [[time - frames[0][0] for time, _ in frames] for frames in (ours, theirs)]
    assert steps[0] == pytest.approx(steps[1], abs=1)


async def track(api, file, kind="video"):
    track_id = next(each["track_id"] for each in file["tracks"] if each["type"] == kind)
    return await api.download(f"/files/{file['id']}/tracks/{track_id}")


async def pictures(api, file):
    return decoded(await track(api, file))


async def sound(api, file):
    return hashes(decoded(await track(api, file, "audio"), "a:0"))


async def ready(api, file_id):
    file = await api.settled(file_id)
    assert file["status"] == "ready", file["error"]
    return file


async def stored_bytes(api):
    return (await api.read("/usage"))["organization"]["stored_bytes"]
