"""Milliseconds from sending a live fragment to its endpoint's request, idle and during a batch.

A fragment is 1 s of 1080p video (1 MB) and ends one window. The next is sent 100 ms after the
request has come. The batch runs the same pipeline, with the same endpoint and the default
max_in_flight, on 1000 files of 5 s at 360p. The endpoint answers at once. Idle: 100 windows before
the batch and 100 after it. Busy: every window that is sent while it runs.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from statistics import median, quantiles

import aiohttp
from aiohttp import web

from bench.harness.media import full_hd_without_audio, init_and_fragments, small
from bench.harness.model import CALLING_LOOPBACK, calling, each_second, model_url, upload_copies
from bench.harness.servers import Server, put_headers, serving
from fragline import AsyncClient

FILES, FILE_S = 1000, 5
WARM_UP, IDLE_WINDOWS = 10, 100
_LIVE = "live"


async def measure() -> None:
    arrivals_s = asyncio.Queue[float]()

    async def answer(request: web.Request) -> web.Response:
        arrived_s = time.perf_counter()
        if (await request.json())["file"]["stream"] == _LIVE:
            arrivals_s.put_nowait(arrived_s)
        return web.json_response({})

    async with (
        model_url(answer) as url,
        serving(*CALLING_LOOPBACK) as server,
        AsyncClient(server.key, server.url) as client,
    ):
        file_ids = await upload_copies(client, small(FILE_S), FILES)
        endpoint_id = (await client.create_pipeline_endpoint(url))["id"]
        pipelines = {
            "endpoint": {"model": calling(endpoint_id)},
            "frames, then endpoint": {
                "frames": each_second("sample_frames"),
                "model": calling(endpoint_id, needs=["frames"]),
            },
        }
        for name, steps in pipelines.items():
            pipeline_id = (await client.create_pipeline(name, {"steps": steps}))["id"]
            async with aclosing(_latencies_ms(server, client, pipeline_id, arrivals_s)) as live:
                print(f"{name}: {await _compare(client, pipeline_id, file_ids, live)}", flush=True)


async def _compare(
    client: AsyncClient, pipeline_id: str, file_ids: list[str], live: AsyncGenerator[float, None]
) -> str:
    idle_ms = [await anext(live) for _ in range(WARM_UP + IDLE_WINDOWS)][WARM_UP:]
    batch = await client.create_pipeline_batch(pipeline_id, file_ids)
    started_s, busy_ms = time.perf_counter(), []
    ending = asyncio.create_task(client.wait_for_pipeline_batch(batch["id"]))
    while not ending.done():
        busy_ms.append(await anext(live))
    batch_s = time.perf_counter() - started_s
    assert ending.result()["succeeded_count"] == FILES
    idle_ms += [await anext(live) for _ in range(IDLE_WINDOWS)]
    return (
        f"idle {_spread(idle_ms)}; busy {_spread(busy_ms)}, of {len(busy_ms)} windows in "
        f"{batch_s:.0f} s. That is {median(busy_ms) / median(idle_ms):.2f} times the idle median"
    )


def _spread(times_ms: list[float]) -> str:
    return f"median {median(times_ms):.1f} ms, p99 {quantiles(times_ms, n=100)[98]:.1f} ms"


async def _latencies_ms(
    server: Server, client: AsyncClient, pipeline_id: str, arrivals_s: asyncio.Queue[float]
) -> AsyncGenerator[float, None]:
    init, fragments = init_and_fragments(full_hd_without_audio())
    async with aiohttp.ClientSession(server.url, raise_for_status=True) as session:

        async def put(file_id: str, path: str, body: bytes) -> float:
            url, headers = f"/api/v1/files/{file_id}/{path}", put_headers(server.key, body)
            sent_s = time.perf_counter()
            async with session.put(url, data=memoryview(body), headers=headers):
                return sent_s

        while True:
            file_id = (await client.create_fragmented_file("live.mp4", stream=_LIVE))["id"]
            await client.create_pipeline_run(pipeline_id, file_id)
            await put(file_id, "init", init)
            for number, body in enumerate(fragments):
                await asyncio.sleep(0.1)
                assert arrivals_s.empty()
                sent_s = await put(file_id, f"fragments/{number}", body)
                yield (await asyncio.wait_for(arrivals_s.get(), 20) - sent_s) * 1000
            await client.delete_file(file_id)
