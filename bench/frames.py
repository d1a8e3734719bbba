"""CPU seconds for a JPEG a second, 640 wide, from 60 s of 1080p30 H.264 at 8 Mb/s.

Fragline: all that a running server and its decoders spend on the upload and a run in 2 s windows.
Peer: ffmpeg -threads 1 -i VIDEO -an -vf fps=1,scale=640:-2 -q:v 4 %d.jpg
Medians of 3 rounds that alternate between the two.
"""

import tempfile
from pathlib import Path
from statistics import median

from bench.media import LENGTH_S, ffmpeg_cpu_s, full_hd
from bench.servers import FRAGLINE, Server, serving
from fragline import AsyncClient

ROUNDS = 3
_WINDOWS = {"mode": "segment", "window_ms": 2000}
DEFINITION = {"steps": {"frames": {"type": "sample_frames", "granularity": _WINDOWS}}}


async def measure() -> None:
    for keyframe_every_s in (1, 2):
        video, ours_s, theirs_s = full_hd(keyframe_every_s), [], []
        async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
            pipeline = await client.create_pipeline("frames", DEFINITION)
            for _ in range(ROUNDS):
                ours_s.append(await _fragline_s(server, client, pipeline["id"], video))
                theirs_s.append(_ffmpeg_s(video))
        print(
            f"a keyframe every {keyframe_every_s} s: Fragline {median(ours_s):.2f} s, ffmpeg "
            f"{median(theirs_s):.2f} s: {median(theirs_s) / median(ours_s):.1f} times less CPU"
        )


async def _fragline_s(server: Server, client: AsyncClient, pipeline_id: str, video: Path) -> float:
    before_s = server.cpu_s()
    file = await client.create_fragmented_file(video.name)
    run = await client.create_pipeline_run(pipeline_id, file["id"])
    await client.upload_fragmented(video, file_id=file["id"])
    await client.wait_for_pipeline_run(run["id"])
    spent_s = server.cpu_s() - before_s
    frames = [each async for each in client.iterate_pipeline_run_frames(run["id"], "frames")]
    assert len(frames) == LENGTH_S
    return spent_s


def _ffmpeg_s(video: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        options = ("-an", "-vf", "fps=1,scale=640:-2", "-q:v", 4, Path(folder, "%d.jpg"))
        spent_s = ffmpeg_cpu_s("-threads", 1, "-i", video, *options)
        assert len(list(Path(folder).iterdir())) == LENGTH_S
        return spent_s
