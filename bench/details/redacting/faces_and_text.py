"""CPU seconds to find faces and text in a second of 720p road footage at 25 frames a second.

Fragline: all that a running server and its decoders spend on the upload and on a run of both steps
with their defaults, in 10 s windows of 20 s. Peer: ffmpeg decoding the same file on one thread.
3 rounds alternate, after one that loads the models.
"""

import asyncio

from bench.harness.media import FRAGMENTED, SHARED_MEDIA, ffmpeg_cpu_s, made, road
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, serving
from bench.harness.video_runs import in_windows, run_cpu_s
from fragline import AsyncClient

ROUNDS = 3
LENGTH_S = 20
BUDGET_S = 4.0

_FACE_MODEL = SHARED_MEDIA.parent / "models/face_detection_yunet_2023mar.onnx"


async def measure() -> list[Row]:
    source = road(1280, 720, 4_000_000, 1, LENGTH_S)
    slowed = ("-r", 25, "-i", source, "-t", LENGTH_S, "-c:v", "libx264", "-b:v", "4M", "-g", 25)
    video = made(f"{source.stem}-25.mp4", *slowed, *FRAGMENTED)
    model = {"FRAGLINE_FACE_MODEL": str(_FACE_MODEL)} if _FACE_MODEL.exists() else {}
    steps = {name: in_windows(f"detect_{name}", 10_000) for name in ("faces", "text")}
    ours, theirs = list[float](), list[float]()
    async with (
        serving(*FRAGLINE, variables=model) as server,
        AsyncClient(server.key, server.url) as client,
    ):
        pipeline_id = (await client.create_pipeline("private", {"steps": steps}))["id"]
        for _ in range(1 + ROUNDS):
            ours.append((await run_cpu_s(server, client, pipeline_id, video))[0] / LENGTH_S)
            decode = ("-threads", 1, "-i", video, "-f", "null", "-")
            theirs.append(await asyncio.to_thread(ffmpeg_cpu_s, *decode) / LENGTH_S)
    what, unit = "Faces and text in 720p", "CPU s a second"
    return [
        Row(what, unit, ours[1:], "a bare decode", theirs[1:], "within"),
        Row(what, unit, ours[1:], "its budget", [BUDGET_S], "within", 1),
    ]
