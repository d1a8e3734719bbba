"""CPU seconds to blur a box in a tenth of the GOPs of 60 s of 1080p30 H.264 at 8 Mb/s, with AAC.

Fragline: all that a running server and its decoders spend from the approval to the stored copy.
Peer: ffmpeg blurs the same box, encodes with the same x264 settings, and copies the sound.
Quality is the PSNR against the source, left of the box, in the GOPs that have it.
Medians of 3 rounds that alternate between the two.
"""

import asyncio
import math
import tempfile
from pathlib import Path
from statistics import fmean, median

import av
import numpy as np

from bench.harness.media import LENGTH_S, ffmpeg_cpu_s, full_hd
from bench.harness.servers import FRAGLINE, Server, serving
from fragline import AsyncClient
from stepruntime.render.encoders import CRF, PRESET

ROUNDS = 3
DEFINITION = {
    "steps": {
        "check": {"type": "review"},
        "render": {"type": "redact_render", "needs": ["check"], "with": {"kinds": ["face"]}},
    }
}
_TOUCHED_S = range(5, LENGTH_S, 10)  # apart, so that each costs two seams
_FRAMES_PER_S = 30


async def measure() -> None:
    video, ours_s, theirs_s = full_hd(keyframe_every_s=1), [], []
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.mp4"), Path(folder, "theirs.mp4")
        async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
            pipeline_id = (await client.create_pipeline("redact", DEFINITION))["id"]
            file_id = (await client.upload_fragmented(video)).file["id"]
            for _ in range(ROUNDS):
                run = await client.create_pipeline_run(pipeline_id, file_id)
                ours_s.append(await _fragline_s(server, client, run["id"], ours))
                theirs_s.append(_ffmpeg_s(video, theirs))
        print(
            f"Fragline {median(ours_s):.2f} s at {_psnr_db(video, ours):.1f} dB, "
            f"ffmpeg {median(theirs_s):.2f} s at {_psnr_db(video, theirs):.1f} dB: "
            f"{median(theirs_s) / median(ours_s):.1f} times less CPU"
        )


async def _fragline_s(server: Server, client: AsyncClient, run_id: str, saved: Path) -> float:
    while not (reviews := [r async for r in client.iterate_pipeline_reviews(run_id=run_id)]):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    place = {"x": 0.6, "y": 0.3, "w": 0.15, "h": 0.3}
    boxes = [
        {"kind": "face", "start_ms": at, "end_ms": at + 900, "keyframes": [{"t_ms": at, **place}]}
        for at in (second * 1000 + 50 for second in _TOUCHED_S)
    ]
    before_s = server.cpu_s()
    await client.approve_pipeline_review(reviews[0]["id"], metadata_patch={"annotations": boxes})
    await client.wait_for_pipeline_run(run_id)
    spent_s = server.cpu_s() - before_s
    (window,) = [each async for each in client.iterate_pipeline_run_outputs(run_id, "render")]
    assert window["output"]
    metadata = window["output"]["metadata"]
    assert metadata["encoded_frames"] * 9 == metadata["copied_frames"] > 0
    chunks = [chunk async for chunk in client.download_content(metadata["output_file_id"])]
    await asyncio.to_thread(saved.write_bytes, b"".join(chunks))
    return spent_s


def _ffmpeg_s(video: Path, saved: Path) -> float:
    when = "enable='between(mod(t,10),5,6)'"
    graph = (
        f"split[a][b];[b]crop=374:420:1108:276,boxblur=40:{when}[c];[a][c]overlay=1108:276:{when}"
    )
    encoder = ("-c:v", "libx264", "-crf", CRF, "-preset", PRESET, "-c:a", "copy")
    each_once = ("-fps_mode", "passthrough")
    return ffmpeg_cpu_s("-i", video, "-filter_complex", graph, *encoder, *each_once, saved)


def _psnr_db(source: Path, result: Path) -> float:
    with av.open(source) as before, av.open(result) as after:
        pairs = enumerate(zip(before.decode(video=0), after.decode(video=0), strict=True))
        errors = [
            np.square(_left_half(old) - _left_half(new)).mean()
            for number, (old, new) in pairs
            if number // _FRAMES_PER_S in _TOUCHED_S
        ]
    return 10 * math.log10(255**2 / fmean(errors))


def _left_half(frame: av.VideoFrame) -> np.typing.NDArray[np.float32]:
    return frame.to_ndarray()[: frame.height, : frame.width // 2].astype(np.float32)
