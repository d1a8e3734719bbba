"""Number plates that stay readable in a redacted copy, with the default options.

Stills: the 30 dashcam frames of the collection, one picture each. Moving: each frame in turn, for
2 s, zoomed from 0.6 to 1.8 while its plate crosses the picture under a line of GPS. A plate counts
from 40 pixels of width.
"""

import asyncio
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from bench.harness import plates
from bench.harness.servers import FRAGLINE, serving
from bench.harness.video_runs import in_windows
from fragline import AsyncClient

_STEPS = {
    "text": in_windows("detect_text", 10_000),
    "copy": {"type": "redact_render", "needs": ["text"], "with": {"kinds": ["text.visible"]}},
}


async def measure() -> None:
    if not plates.PLATES.exists():
        print("Not measured: it needs the collection of real media.")
        return
    frames = plates.frames()
    moving = chain.from_iterable(map(plates.panned, frames))
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        pipeline_id = (await client.create_pipeline("plates", {"steps": _STEPS}))["id"]
        for name, pictures in (("Stills", frames), ("Moving", moving)):
            count, missed, share = await _judged(client, pipeline_id, pictures)
            print(f"{name}: {count - len(missed)} of {count} hidden, {share:.1%} covered.")
            print(f"Missed, by picture: {missed}", flush=True)


async def _judged(
    client: AsyncClient, pipeline_id: str, pictures: Iterable[plates.Labelled]
) -> plates.Verdict:
    with tempfile.TemporaryDirectory() as name:
        source, copy = Path(name, "in.mp4"), Path(name, "copy.mp4")
        areas = await asyncio.to_thread(plates.write_clip, pictures, source)
        run = await client.create_pipeline_run(
            pipeline_id, (await client.upload_fragmented(source)).file["id"]
        )
        await client.wait_for_pipeline_run(run["id"])
        outputs = client.iterate_pipeline_run_outputs(run["id"], "text")
        found = [box async for each in outputs for box in each["output"]["annotations"]]
        (made,) = (await client.get_pipeline_run_outputs(run["id"], "copy"))["outputs"]
        chunks = client.download_content(made["output"]["metadata"]["output_file_id"])
        await asyncio.to_thread(copy.write_bytes, b"".join([each async for each in chunks]))
        return await asyncio.to_thread(plates.judge, areas, source, copy, found)
