"""The uploader's rate on a slow link, and its memory on a large file.

Rate: 600 MB of 1080p in 2 MB fragments, through a relay that adds 200 ms to each round trip and
does not limit bandwidth. Peers, on a fifth as much: a plain loop that sends one fragment at a time,
and the uploader itself with one request in flight. Medians of 3 rounds that alternate.
Memory: the peak resident size of `fragline upload`, as the kernel counts it, on 4 GB and on 60 MB.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

import aiohttp

from bench.harness.media import FOLDER, FRAGMENTED, ffmpeg_command, full_hd, init_and_fragments
from bench.harness.servers import FRAGLINE, Server, put_headers, serving
from fragline import AsyncClient

ROUNDS = 3
DELAY_MS = 200
LARGE_BYTES = 4 << 30
_FORMS = {"fragmented MP4": FRAGMENTED, "ordinary MP4": ("-f", "mp4"), "MPEG-TS": ("-f", "mpegts")}


async def measure() -> None:
    video = full_hd(keyframe_every_s=2)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        await _rates(*(_looped(video, n, FRAGMENTED, Path(folder, str(n))) for n in (10, 2)))
        for name, options in _FORMS.items():
            peaks_mb = []
            for count in (LARGE_BYTES // video.stat().st_size + 1, 1):
                async with serving(*FRAGLINE) as server:
                    path = _looped(video, count, options, Path(folder, "large"))
                    peaks_mb.append(await asyncio.to_thread(_peak_mb, server, path))
            print(
                f"{name}: {peaks_mb[0]:.0f} MB on 4 GB, {peaks_mb[1]:.0f} MB on 60 MB", flush=True
            )


def _looped(video: Path, count: int, options: tuple[str, ...], path: Path) -> Path:
    command = ffmpeg_command("-stream_loop", count - 1, "-i", video, "-c", "copy", *options, path)
    subprocess.run(command, check=True)
    return path


async def _rates(long: Path, short: Path) -> None:
    async with (
        serving(*FRAGLINE) as server,
        serving("bench.harness.slow_link", server.url, str(DELAY_MS)) as link,
        AsyncClient(server.key, link.url) as client,
    ):
        rounds = [
            (
                await _uploader_rate(client, long, 8),
                await _plain_rate(client, link.url, server.key, short),
                await _uploader_rate(client, short, 1),
            )
            for _ in range(ROUNDS)
        ]
    ours, plain, single = map(median, zip(*rounds, strict=True))
    print(
        f"{ours:.1f} MB/s. One fragment at a time: {plain:.1f} MB/s, so {ours / plain:.1f} times. "
        f"One request at a time: {single:.1f} MB/s, so {ours / single:.1f} times",
        flush=True,
    )


async def _uploader_rate(client: AsyncClient, video: Path, max_in_flight: int) -> float:
    started_s = time.perf_counter()
    file = (await client.upload_fragmented(video, max_in_flight=max_in_flight)).file
    took_s = time.perf_counter() - started_s
    assert file["byte_size"] == (await asyncio.to_thread(video.stat)).st_size
    await client.delete_file(file["id"])
    return file["byte_size"] / 1e6 / took_s


async def _plain_rate(client: AsyncClient, url: str, key: str, video: Path) -> float:
    """Its bodies are read and hashed beforehand, and only its fragments are timed."""
    init, fragments = init_and_fragments(video)
    headers = [put_headers(key, body) for body in fragments]
    base = f"/api/v1/files/{(await client.create_fragmented_file(video.name))['id']}"
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        await session.put(f"{base}/init", data=init, headers=put_headers(key, init))
        started_s = time.perf_counter()
        for number, body in enumerate(fragments):
            path = f"{base}/fragments/{number}"
            async with session.put(path, data=memoryview(body), headers=headers[number]) as reply:
                await reply.read()
    return sum(map(len, fragments)) / 1e6 / (time.perf_counter() - started_s)


def _peak_mb(server: Server, video: Path) -> float:
    environment = os.environ | {"FRAGLINE_HOST": server.url, "FRAGLINE_TOKEN": server.key}
    command = [sys.executable, "-m", "fragline", "upload", str(video)]
    peak_kib = 0
    with subprocess.Popen(command, env=environment, stdout=DEVNULL, stderr=DEVNULL) as process:
        # A child's own `getrusage` would count the memory of the process that started it.
        while process.poll() is None:
            if found := re.search(
                r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                peak_kib = int(found[1])
            time.sleep(0.02)
    assert process.returncode == 0
    return peak_kib * 1024 / 1e6
