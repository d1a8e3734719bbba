"""What it costs the server to take in recordings as dashcams write them, beside 2 MB fragments.

The media is 1080p30 at 8 Mb/s with AAC, and a keyframe every 2 s. An ordinary MP4 with its index
last and an MPEG-TS go by the uploader. The same samples go as fragments, one to a request. A round
is ten files of a minute each, one after another, and 5 rounds alternate after one to warm up. For
memory, a new server takes one long file, and its resident size is sampled every 50 ms.
"""

import asyncio
from collections import defaultdict
from pathlib import Path

from bench.harness.media import full_hd, made
from bench.harness.rows import Row
from bench.harness.sender import Clip, connected
from bench.harness.servers import FRAGLINE, Server, serving
from fragline import AsyncClient

ROUNDS, FILES = 5, 10
_FORMS = {"MP4": ("mp4", 1.5), "MPEG-TS": ("mpegts", 3.0)}  # its muxer, and its target


async def measure() -> list[Row]:
    clip, spent_s = Clip.of(full_hd(keyframe_every_s=2)), defaultdict[str, list[float]](list)
    rows, stored = [], {}
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        for _ in range(1 + ROUNDS):
            for form in ("fragments", *_FORMS):
                path = None if form == "fragments" else recording(form, 1)
                cpu_s, stored[form] = await _round(server, client, path or clip)
                spent_s[form].append(cpu_s)
    for form, (_, target) in _FORMS.items():
        ours, theirs = spent_s[form][1:], spent_s["fragments"][1:]
        what, size_mb = f"Taking in {form}", recording(form, 1).stat().st_size / 1e6
        rows.append(Row(what, "CPU s", ours, "2 MB fragments", theirs, "within", target))
        counted = ([stored[form] / FILES / 1e6], "its size", [size_mb])
        rows.append(
            Row(f"Storing {form}", "MB", *counted, "within", 1.05 if form == "MP4" else None)
        )
        short_mb, long_mb = [await _peak_mb(recording(form, minutes)) for minutes in (6, 60)]
        what = f"The server's memory for an hour of {form}"
        rows.append(Row(what, "MB", [long_mb], "6 minutes", [short_mb], "within", 1.2))
    return rows


def recording(form: str, minutes: int) -> Path:
    source, muxer = full_hd(keyframe_every_s=2), _FORMS[form][0]
    looped = ("-stream_loop", minutes - 1, "-i", source, "-c", "copy", "-f", muxer)
    return made(f"{source.stem}-{minutes}min.{muxer}", *looped)


async def _round(server: Server, client: AsyncClient, media: Path | Clip) -> tuple[float, int]:
    """Return the server's CPU seconds, and the bytes that the files count in `/usage`."""
    await server.settle()
    before_s = server.cpu_s()
    file_ids = [await _send(server, client, media) for _ in range(FILES)]
    await server.settle()
    cpu_s, usage = server.cpu_s() - before_s, await client.get_usage()
    for file_id in file_ids:
        file = await client.get_file(file_id)
        assert (file["status"], round((file["duration_ms"] or 0) / 1000)) == ("ready", 60), file
        await client.delete_file(file_id)
    return cpu_s, usage["organization"]["stored_bytes"]


async def _send(server: Server, client: AsyncClient, media: Path | Clip) -> str:
    if isinstance(media, Path):
        return (await client.upload_fragmented(media)).file["id"]
    file_id = (await client.create_fragmented_file("bench.mp4"))["id"]
    async with connected(server) as link:
        await link.put(file_id, "init", media.init)
        for number, body in enumerate(media.fragments):
            await link.put(file_id, f"fragments/{number}", body)
    return (await client.seal_file(file_id, len(media.fragments)))["id"]


async def _peak_mb(path: Path) -> float:
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        upload, peak_mb = asyncio.create_task(client.upload_fragmented(path)), 0.0
        while not (await asyncio.wait([upload], timeout=0.05))[0]:
            peak_mb = max(peak_mb, server.process.memory_info().rss / 1e6)
        assert upload.result().file["byte_size"] == (await asyncio.to_thread(path.stat)).st_size
    return peak_mb
