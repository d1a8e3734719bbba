"""CPU seconds to hand a function 5 RGB arrays a second, 640 wide, from 60 s of 1080p30 H.264.

Fragline: all that a running server and its decoders spend on the upload and a run in 2 s windows.
Peer: a plain PyAV loop on one thread, without its start-up. 3 rounds alternate, after one to warm
up. Each side must give 300 arrays of the same shape.
"""

import asyncio
import sys

from bench.harness import functions
from bench.harness.media import LENGTH_S, cpu_s_and_output, full_hd_without_audio
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, serving
from bench.harness.video_runs import in_windows, run_cpu_s
from fragline import AsyncClient

ROUNDS = 3


async def measure() -> list[Row]:
    video, ours, theirs = full_hd_without_audio(), list[float](), list[float]()
    steps = {"look": in_windows("python", 2000, function="look", every_ms=200)}
    async with (
        serving(*FRAGLINE, "--steps", functions.__file__) as server,
        AsyncClient(server.key, server.url) as client,
    ):
        pipeline_id = (await client.create_pipeline("look", {"steps": steps}))["id"]
        for _ in range(1 + ROUNDS):
            spent_s, run_id = await run_cpu_s(server, client, pipeline_id, video)
            outputs = client.iterate_pipeline_run_outputs(run_id, "look")
            shapes = [s async for each in outputs for s in each["output"]["metadata"]["shapes"]]
            assert shapes == [[360, 640, 3]] * 5 * LENGTH_S
            ours.append(spent_s)
            loop = (sys.executable, "-m", "bench.peers.pyav_loop", video)
            count, loop_s = (await asyncio.to_thread(cpu_s_and_output, loop))[1].split()
            assert int(count) == 5 * LENGTH_S
            theirs.append(float(loop_s))
    what = "A Python step at 5 frames a second"
    return [Row(what, "CPU s", ours[1:], "a PyAV loop", theirs[1:], "within", 1.15)]
