"""Windows a second on the cluster with one worker and with two, at an endpoint that takes 200 ms.

Each worker has FRAGLINE_MAX_CALLS=4, so one can finish at most 20 a second. The other roles share
a process, and Kafka, PostgreSQL and MinIO run on this machine. A run has 300 windows, and is timed
from its creation to its end. Medians of 3 alternating rounds.
"""

import asyncio
import time
from statistics import median

from aiohttp import web

from bench.harness.media import small
from bench.harness.model import CALLING_LOOPBACK, calling, model_url, upload_copies
from bench.harness.servers import serving
from fragline import AsyncClient
from services.scratch import scratch_installation
from services.site import Site

WINDOWS, ROUNDS = 300, 3
_OTHER_ROLES = (*CALLING_LOOPBACK, "--role", "api,ingest,windower,scheduler")
_WORKER = (*CALLING_LOOPBACK, "--role", "worker")


async def _answer_slowly(_: web.Request) -> web.Response:
    await asyncio.sleep(0.2)
    return web.json_response({})


async def measure() -> None:
    site = Site.load()
    if site is None:
        print("Not measured: it needs make services-up.")
        return
    async with (
        scratch_installation(site) as variables,
        model_url(_answer_slowly) as url,
        serving(*_OTHER_ROLES, variables=variables) as server,
        serving(*_WORKER, variables=(limited := variables | {"FRAGLINE_MAX_CALLS": "4"})),
        AsyncClient(server.key, server.url) as client,
    ):
        (file_id,) = await upload_copies(client, small(WINDOWS, 2), 1)
        steps = {"model": calling((await client.create_pipeline_endpoint(url))["id"], 64)}
        pipeline_id = (await client.create_pipeline("slow", {"steps": steps}))["id"]

        async def windows_per_s() -> float:
            started_s = time.perf_counter()
            run = await client.create_pipeline_run(pipeline_id, file_id)
            assert (await client.wait_for_pipeline_run(run["id"]))["status"] == "succeeded"
            return WINDOWS / (time.perf_counter() - started_s)

        with_one, with_two = [], []
        for _ in range(ROUNDS):
            with_one.append(await windows_per_s())
            async with serving(*_WORKER, variables=limited):
                with_two.append(await windows_per_s())
    one, two = median(with_one), median(with_two)
    print(f"One worker: {one:.1f} windows a second. Two: {two:.1f}, or {two / one:.2f} times that")
