"""Recordings for the SDK to send, and what must be the same however one was sent."""

import struct
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.judge import ffmpeg
from tests.support.media import clip, top_boxes


def ordinary():
    """With B-frames, an edit list, and its `moov` at the end."""
    return clip(movflags="", x264="bframes=2")


@cache
def remuxed(name, before="", after=""):
    """`ordinary`, as ffmpeg writes it with these options."""
    with TemporaryDirectory() as folder:
        source, made = Path(folder, "source"), Path(folder, name)
        source.write_bytes(ordinary())
        ffmpeg(*before.split(), "-i", source, "-c", "copy", *after.split(), made)
        return made.read_bytes()


@cache
def noise(options):
    """About 2 MB, so that it takes several requests."""
    source = "color=gray:s=160x96:r=10:d=12,noise=c0s=100:c0f=t"
    encoding = ("-c:v", "libx264", "-preset", "ultrafast", "-crf", "8", "-g", "10")
    with TemporaryDirectory() as folder:
        ffmpeg("-f", "lavfi", "-i", source, *encoding, *options.split(), Path(folder, "noise"))
        return Path(folder, "noise").read_bytes()


def write_past_4_gib(path):
    """`ordinary`, behind a hole that takes no room on disk, and so with 64-bit offsets."""
    hole_bytes = 5 << 30

    def widened(data):
        for kind, box in top_boxes(data):
            name, body = kind, box[8:]
            if kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
                body = b"".join(widened(body))
            elif kind == b"stco":
                offsets = [offset + hole_bytes for (offset,) in struct.iter_unpack(">I", body[8:])]
                name, body = b"co64", body[:8] + struct.pack(f">{len(offsets)}Q", *offsets)
            yield struct.pack(">I4s", 8 + len(body), name) + body

    ftyp, *rest = widened(ordinary())
    with path.open("wb") as file:
        file.write(ftyp + struct.pack(">I4sQ", 1, b"free", hole_bytes))
        file.seek(len(ftyp) + hole_bytes)
        file.writelines(rest)


async def media_of(api, file_id):
    """A track holds each sample's bytes and times, and the index where fragments end."""
    file = await api.settled(file_id)
    tracks = [f"/files/{file_id}/tracks/{track['track_id']}" for track in file["tracks"]]
    return {
        **{name: file[name] for name in ("status", "tracks", "duration_ms", "recorded_at")},
        "index": await api.read(f"/files/{file_id}/index"),
        "bytes": [await api.download(track) for track in tracks],
    }


async def as_python_sends(api, client, path):
    return await media_of(api, (await client.upload_fragmented(path)).file["id"])
