"""Making inputs with the ffmpeg program, and reading renders back with it."""

import asyncio
import io
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from tests.support.api import until
from tests.support.judge import ffmpeg
from tests.support.media import need_ffmpeg

H264 = ("-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p", "-threads", 1)
REVIEWED = {"check": {"type": "review"}}


def box(start_ms, end_ms, *places, kind="secret"):
    """Each place is a time, x, y, w and h."""
    keyframes = [dict(zip(("t_ms", *"xywh"), place, strict=True)) for place in places]
    return {"kind": kind, "start_ms": start_ms, "end_ms": end_ms, "keyframes": keyframes}


def span(start_ms, end_ms, kind="secret"):
    return {"kind": kind, "start_ms": start_ms, "end_ms": end_ms}


def redact(*needs, kinds=("secret",), **options):
    return {"type": "redact_render", "needs": [*needs], "with": {"kinds": [*kinds], **options}}


async def send(api, path):
    """Any file, whole."""
    data = await asyncio.to_thread(path.read_bytes)
    about = {"filename": path.name, "type": "video", "byte_size": len(data)}
    file_id = (await api.post("/files", about)).ok(201)["id"]
    whole = {"Content-Range": f"bytes 0-{len(data) - 1}/{len(data)}"}
    (await api.send("POST", f"/files/{file_id}/upload", whole, data=data)).ok(201)
    return file_id


async def decide(api, run_id, verb="approve", **patch):
    (review,) = await until(lambda: api.every("/pipeline-reviews", run_id=run_id, status="pending"))
    body = {"metadata_patch": patch} if patch else {}
    (await api.post(f"/pipeline-reviews/{review['id']}/{verb}", body)).ok()


async def metadata_of(api, run_id, namespace):
    (only,) = await api.outputs(run_id, namespace)
    return only["output"]["metadata"]


@dataclass
class Render:
    path: Path
    metadata: dict


async def saved_render(api, run_id, folder, namespace="render"):
    await api.succeeded(run_id, 100)
    metadata = await metadata_of(api, run_id, namespace)
    path = folder / f"{metadata['render_id']}.mp4"
    path.write_bytes(await api.download(metadata["output_url"]))
    check_decodes(path)
    return Render(path, metadata)


async def rendered(api, file_id, folder, annotations, **options):
    """With annotations that a reviewer gives."""
    run_id = await api.start(REVIEWED | {"render": redact("check", **options)}, file_id)
    await decide(api, run_id, annotations=annotations)
    return await saved_render(api, run_id, folder)


def _said(program, *arguments):
    need_ffmpeg()
    return subprocess.run([program, *map(str, arguments)], capture_output=True, check=True)


def check_decodes(path):
    exact = ("-fps_mode", "passthrough", "-enc_time_base", -1)
    said = _said(
        "ffmpeg", "-nostdin", "-v", "warning", "-i", path, *exact, "-f", "null", "-"
    ).stderr
    assert said.decode() == ""


def probe(path, *options):
    return json.loads(_said("ffprobe", "-v", "error", "-of", "json", *options, path).stdout)


def streams(path):
    return probe(path, "-show_streams")["streams"]


def pictures(path, pixel_format="gray"):
    """Each picture's time in milliseconds, and the pictures as displayed."""
    output = ("-an", "-vf", "showinfo=checksum=0", "-fps_mode", "passthrough", "-f", "rawvideo")
    done = _said(
        "ffmpeg", "-nostdin", "-copyts", "-i", path, *output, "-pix_fmt", pixel_format, "-"
    )
    shown = re.findall(rb"pts_time:(\S+).* s:(\d+)x(\d+)", done.stderr)
    shape = (
        len(shown),
        int(shown[0][2]),
        int(shown[0][1]),
        *([3] if "bgr" in pixel_format else []),
    )
    times_ms = [round(float(each[0]) * 1000) for each in shown]
    return times_ms, np.frombuffer(done.stdout, np.uint8).reshape(shape)


def sound(path, rate=16_000):
    """Mono, from the file's zero, with silence for gaps."""
    filters = f"aresample={rate}:async=1:min_hard_comp=0.01:first_pts=0"
    raw = ffmpeg("-copyts", "-i", path, "-vn", "-af", filters, "-ac", 1, "-f", "f32le", "-")
    return np.frombuffer(raw, np.float32)


def unit_types(path):
    """Of every H.264 NAL unit in the file."""
    found = set()
    with av.open(io.BytesIO(path.read_bytes())) as container:
        for data in map(bytes, container.demux(video=0)):
            while data:
                found.add(data[4] & 31)
                data = data[4 + int.from_bytes(data[:4]) :]
    return found


def detail(area):
    """How much neighbouring pixels differ."""
    return np.abs(np.diff(area.astype(int))).mean()


def psnr_db(first, second):
    return 10 * np.log10(255**2 / max(np.square(first.astype(float) - second).mean(), 1e-6))
