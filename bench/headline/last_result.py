"""Milliseconds from an upload's last fragment to its last result: a frame a second, and the cuts.

The video is 10 minutes of 1080p30 H.264 at 8 Mb/s with B-frames, in fragments of 1 s. Each clock
starts as the last fragment begins to be sent.
Fragline works in 10 s windows. The last one arrives as from a camera, a fragment each second, and
the clock stops when the client hears that the sealed file's run has ended. Each earlier window is
sent at once, when the one before is done, which gives the second row: a window with no head start.
The peer is an upload to tusd, and then one ffmpeg on all cores that decodes once for both jobs,
with `scdet` for the cuts. Each side must give 600 JPEGs. 2 rounds that alternate.
"""

import asyncio
import re
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

import orjson

from bench.harness.media import cpu_s_and_output, ffmpeg_command, full_hd_looped
from bench.harness.model import open_with_run
from bench.harness.rows import Row
from bench.harness.sender import Clip, connected
from bench.harness.servers import FRAGLINE, Server, serving
from bench.harness.video_runs import EACH_SECOND, SCALED, check_run, frames_and_scenes
from bench.peers.tus import tus_upload, tusd
from fragline import AsyncClient

ROUNDS, LENGTH_S = 2, 600
_WINDOW_MS = 10_000
_DEFINITION = frames_and_scenes(_WINDOW_MS)


async def measure() -> list[Row]:
    clip, ours_ms, theirs_ms = Clip.of(full_hd_looped(LENGTH_S)), list[float](), list[float]()
    unpaced_ms = list[float]()
    async with (
        serving(*FRAGLINE) as server,
        AsyncClient(server.key, server.url) as client,
        tusd() as peer,
    ):
        pipeline_id = (await client.create_pipeline("last-result", _DEFINITION))["id"]
        for _ in range(ROUNDS):
            paced_ms, at_once_ms = await _fragline_ms(server, client, pipeline_id, clip)
            ours_ms.append(paced_ms)
            unpaced_ms.append(at_once_ms)
            if peer:
                theirs_ms.append(await _upload_then_ffmpeg_ms(peer, clip))
    what, beside = "Last byte to last result", ("tusd, then ffmpeg", theirs_ms)
    return [
        Row(what, "ms", ours_ms, *beside, "times less", 150, 300),
        Row("The same for a window that arrives at once", "ms", unpaced_ms, *beside, "times less"),
    ]


async def _fragline_ms(
    server: Server, client: AsyncClient, pipeline_id: str, clip: Clip
) -> tuple[float, float]:
    file_id, run_id = await open_with_run(client, pipeline_id)
    *earlier, last = clip.fragments
    step_count, done_count, at_once_ms = len(_DEFINITION["steps"]), 0, []
    events = client.watch_pipeline_run(run_id)
    async with connected(server) as link:
        await link.put(file_id, "init", clip.init)
        for number, body in enumerate(earlier):
            started_s, done_before = time.perf_counter(), done_count
            receipt = orjson.loads(await link.put(file_id, f"fragments/{number}", body))
            while done_count < receipt["watermark_ms"] // _WINDOW_MS * step_count:
                done_count += (await anext(events))["topic"] == "pipeline_window.completed"
            if done_count > done_before:
                at_once_ms.append((time.perf_counter() - started_s) * 1000)
            elif receipt["watermark_ms"] > LENGTH_S * 1000 - _WINDOW_MS:
                await asyncio.sleep(started_s + 1 - time.perf_counter())
        assert done_count // step_count * _WINDOW_MS == LENGTH_S * 1000 - _WINDOW_MS
        started_s = time.perf_counter()
        await link.put(file_id, f"fragments/{len(earlier)}", last)
        await client.seal_file(file_id, len(clip.fragments))
        *_, ending = [each async for each in events]
        took_ms = (time.perf_counter() - started_s) * 1000
    assert ending["status"] == "succeeded"
    await check_run(client, run_id, LENGTH_S, "frames", "scenes")
    await client.delete_file(file_id)
    await server.settle()
    return took_ms, median(at_once_ms)


async def _upload_then_ffmpeg_ms(server: Server, clip: Clip) -> float:
    started_s = 0.0

    async def bodies() -> AsyncIterator[bytes]:
        nonlocal started_s
        for body in (clip.init, *clip.fragments):
            started_s = time.perf_counter()
            yield body.data

    stored = await tus_upload(server, len(clip.init.data) + clip.fragment_bytes, bodies())
    ended_s = await asyncio.to_thread(_ffmpeg_ended_s, stored)
    stored.unlink()
    return (ended_s - started_s) * 1000


def _ffmpeg_ended_s(video: Path) -> float:
    graph = f"scdet,metadata=print:key=lavfi.scd.score:file=-,{EACH_SECOND},{SCALED}"
    with tempfile.TemporaryDirectory() as folder:
        command = ffmpeg_command("-i", video, "-vf", graph, "-q:v", 4, Path(folder, "%d.jpg"))
        _, scores = cpu_s_and_output(command)
        ended_s = time.perf_counter()
        assert len(re.findall(r"^lavfi.scd.score=", scores, re.M)) == 30 * LENGTH_S
        assert len(list(Path(folder).iterdir())) == LENGTH_S
        return ended_s
