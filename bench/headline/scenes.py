"""CPU seconds for a frame a second and the cuts, from 60 s of 1080p30 H.264 at 8 Mb/s, with AAC.

Fragline: all that a running server and its decoders spend on the upload and a run in 60 s windows.
The bare decode is ffmpeg -threads 1 -i VIDEO -an -f null. PySceneDetect finds only the cuts, with
its content detector at its defaults. Each peer must have read every picture.
3 rounds that alternate, after a run to warm up.
"""

import asyncio
import re
from functools import partial
from pathlib import Path

from bench.harness.media import LENGTH_S, cpu_s_and_output, ffmpeg_command, full_hd
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, serving
from bench.harness.video_runs import check_run, frames_and_scenes, run_cpu_s
from bench.peers.programs import PEERS
from fragline import AsyncClient

ROUNDS = 3
_PICTURE_COUNT = 30 * LENGTH_S
_SCENEDETECT_PYTHON = PEERS / "scenedetect" / "bin" / "python"
_SCENEDETECT = """
import sys
from scenedetect import ContentDetector, SceneManager, open_video

manager = SceneManager()
manager.add_detector(ContentDetector())
print(manager.detect_scenes(open_video(sys.argv[1])))
"""


async def measure() -> list[Row]:
    video = full_hd(keyframe_every_s=1)
    ours_s, bare_s, scenedetect_s = list[float](), list[float](), list[float]()
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        pipeline_id = (await client.create_pipeline("scenes", frames_and_scenes(60_000)))["id"]
        await run_cpu_s(server, client, pipeline_id, video)
        for _ in range(ROUNDS):
            spent_s, run_id = await run_cpu_s(server, client, pipeline_id, video)
            await check_run(client, run_id, LENGTH_S, "frames", "scenes")
            ours_s.append(spent_s)
            bare_s.append(await asyncio.to_thread(_bare_decode_s, video))
            if _SCENEDETECT_PYTHON.exists():
                scenedetect_s.append(await asyncio.to_thread(_scenedetect_s, video))
    row = partial(Row, "Frames and scenes together, 60 s windows", "CPU s", ours_s)
    return [
        row("one bare decode", bare_s, "within", target=1.4, goal=1.0),
        row("PySceneDetect, scenes alone", scenedetect_s, "times less"),
    ]


def _bare_decode_s(video: Path) -> float:
    to_nowhere = ("-an", "-fps_mode", "passthrough", "-progress", "pipe:1", "-f", "null", "-")
    spent_s, progress = cpu_s_and_output(ffmpeg_command("-threads", 1, "-i", video, *to_nowhere))
    assert int(re.findall(r"^frame=(\d+)", progress, re.M)[-1]) == _PICTURE_COUNT
    return spent_s


def _scenedetect_s(video: Path) -> float:
    spent_s, read_count = cpu_s_and_output([_SCENEDETECT_PYTHON, "-c", _SCENEDETECT, video])
    assert int(read_count) == _PICTURE_COUNT
    return spent_s
