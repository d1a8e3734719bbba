"""CPU seconds for a JPEG a second, 640 wide, from 60 s of 1080p30 H.264 at 8 Mb/s with B-frames.

Keyframes are a second apart. In the muxed clip the audio starts 67 ms before the video, as ffmpeg
writes a live stream, so each second falls just before a keyframe: the worst case without `snap_ms`.
"Between keyframes" has each second in the middle of a GOP.
Fragline: all that a running server and its decoders spend on the upload and a run in 2 s windows.
Peer: ffmpeg -threads 1 -i VIDEO -an -vf fps=1,scale=640:-2 -q:v 4 %d.jpg, and the same with
-skip_frame nokey, which gives the right pictures only where they are keyframes.
3 rounds that alternate, after a run to warm up. Each side must give a JPEG for each second.
"""

import asyncio
from collections import defaultdict
from functools import partial
from pathlib import Path

from bench.harness.media import (
    LENGTH_S,
    full_hd_between_keyframes,
    full_hd_live,
    full_hd_without_audio,
)
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, Server, serving
from bench.harness.video_runs import check_run, ffmpeg_frames_cpu_s, in_windows, run_cpu_s
from fragline import AsyncClient

ROUNDS = 3
_WINDOW_MS = 2000
DEFINITION = {"steps": {"frames": in_windows("sample_frames", _WINDOW_MS)}}
_SNAPPING = {"steps": {"frames": in_windows("sample_frames", _WINDOW_MS, snap_ms=500)}}
_ALL, _KEYFRAMES = "ffmpeg -vf fps=1", "ffmpeg -skip_frame nokey"


async def measure() -> list[Row]:
    alone, muxed, between = full_hd_without_audio(), full_hd_live(), full_hd_between_keyframes()
    spent_s = defaultdict[tuple[Path, str], list[float]](list)
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        exact = (await client.create_pipeline("exact", DEFINITION))["id"]
        snapping = (await client.create_pipeline("snapping", _SNAPPING))["id"]
        fragline_s = partial(_fragline_s, server, client)
        await fragline_s(exact, alone)
        for _ in range(ROUNDS):
            for video in (alone, muxed, between):
                spent_s[video, exact].append(await fragline_s(exact, video))
                spent_s[video, _ALL].append(await _ffmpeg_s(video))
                if video == muxed:
                    spent_s[video, snapping].append(await fragline_s(snapping, video))
                if video != between:
                    spent_s[video, _KEYFRAMES].append(
                        await _ffmpeg_s(video, is_keyframes_only=True)
                    )

    def row(case: str, video: Path, pipeline_id: str, peer: str, *marks: float) -> Row:
        ours, theirs = spent_s[video, pipeline_id], spent_s[video, peer]
        return Row(f"A frame a second, {case}", "CPU s", ours, peer, theirs, "times less", *marks)

    return [
        row("video only", alone, exact, _ALL, 8, 12),
        row("video only", alone, exact, _KEYFRAMES),
        row("muxed, snap_ms 500", muxed, snapping, _ALL, 8, 12),
        row("muxed, snap_ms 500", muxed, snapping, _KEYFRAMES),
        row("muxed, snap_ms 0", muxed, exact, _ALL),
        row("between keyframes", between, exact, _ALL, 1.7, 2.5),
    ]


async def _fragline_s(server: Server, client: AsyncClient, pipeline_id: str, video: Path) -> float:
    spent_s, run_id = await run_cpu_s(server, client, pipeline_id, video)
    await check_run(client, run_id, LENGTH_S, "frames")
    return spent_s


async def _ffmpeg_s(video: Path, is_keyframes_only: bool = False) -> float:
    return await asyncio.to_thread(ffmpeg_frames_cpu_s, video, is_keyframes_only)
