"""Peak resident memory while 2 GB of 1080p is uploaded and a run takes a frame a second from it.

The server has every role and 2 decoder processes, and is sampled every 50 ms. The sum of
resident sizes counts shared libraries in each process; that of proportional sizes (PSS) does not.
"""

import asyncio
import subprocess

from bench.harness.media import FRAGMENTED, ffmpeg_command, full_hd
from bench.harness.servers import FRAGLINE, Server, serving
from bench.headline.frames import DEFINITION
from fragline import AsyncClient

UPLOAD_BYTES = 2 << 30


async def measure() -> None:
    async with serving(*FRAGLINE, variables={"FRAGLINE_WORKERS": "2"}) as server:
        upload = asyncio.create_task(_upload(server))
        samples = []
        while not (await asyncio.wait([upload], timeout=0.05))[0]:
            sizes = [each.memory_full_info() for each in server.with_children()]
            samples.append((sizes[0].rss, sum(s.rss for s in sizes), sum(s.pss for s in sizes)))
    own_mb, resident_mb, proportional_mb = (max(each) / 1e6 for each in zip(*samples, strict=True))
    print(
        f"{upload.result() / 1e9:.2f} GB uploaded. The server: {samples[0][0] / 1e6:.0f} MB at the "
        f"start, {own_mb:.0f} MB at most. With its decoders: {proportional_mb:.0f} MB PSS, "
        f"{resident_mb:.0f} MB resident"
    )


async def _upload(server: Server) -> int:
    video = full_hd(keyframe_every_s=1)
    repeats = UPLOAD_BYTES // video.stat().st_size
    command = ffmpeg_command("-stream_loop", repeats, "-i", video, "-c", "copy", *FRAGMENTED, "-")
    async with AsyncClient(server.key, server.url) as client:
        pipeline = await client.create_pipeline("frames", DEFINITION)
        file = await client.create_fragmented_file("long.mp4")
        run = await client.create_pipeline_run(pipeline["id"], file["id"])
        with subprocess.Popen(command, stdout=subprocess.PIPE) as camera:  # noqa: ASYNC220
            assert camera.stdout
            result = await client.upload_fragmented(camera.stdout, file_id=file["id"])
        assert (await client.wait_for_pipeline_run(run["id"]))["status"] == "succeeded"
    return result.file["byte_size"]
