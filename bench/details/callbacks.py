"""Peak memory of the server while 10,000 attempts come to wait for callbacks, and then get them.

10 runs each call an endpoint on 1000 windows, and it answers 202. Once all are waiting, each is
called back, 16 at a time. The server has every role, and is sampled every 50 ms.
"""

import asyncio
import time

import aiohttp
from aiohttp import web

from bench.harness.media import small
from bench.harness.model import CALLING_LOOPBACK, calling, model_url, upload_copies
from bench.harness.servers import Server, serving
from fragline import AsyncClient

RUNS, WINDOWS_EACH = 10, 1000


async def measure() -> None:
    async with serving(*CALLING_LOOPBACK) as server:
        work, samples = asyncio.create_task(_wait_and_call_back(server)), []
        while not (await asyncio.wait([work], timeout=0.05))[0]:
            sizes = [each.memory_info().rss for each in server.with_children()]
            samples.append((sizes[0], sum(sizes)))
    own_mb, all_mb = (max(each) / 1e6 for each in zip(*samples, strict=True))
    print(
        f"The server: {samples[0][0] / 1e6:.0f} MB at the start, {own_mb:.0f} MB at most. With the "
        f"resident sizes of its idle decoders: {all_mb:.0f} MB. {work.result()}"
    )


async def _wait_and_call_back(server: Server) -> str:
    callback_urls: list[str] = []
    all_waiting = asyncio.Event()

    async def answer(request: web.Request) -> web.Response:
        callback_urls.append((await request.json())["callback"]["url"])
        if len(callback_urls) == RUNS * WINDOWS_EACH:
            all_waiting.set()
        return web.Response(status=202)

    async with (
        model_url(answer) as url,
        AsyncClient(server.key, server.url) as client,
        aiohttp.ClientSession(raise_for_status=True) as session,
    ):

        async def call_back() -> None:
            while callback_urls:
                async with session.post(callback_urls.pop(), json={"status": "succeeded"}):
                    pass

        video = await asyncio.to_thread(small, WINDOWS_EACH, 2)
        file_ids = await upload_copies(client, video, RUNS)
        steps = {"model": calling((await client.create_pipeline_endpoint(url))["id"])}
        pipeline_id = (await client.create_pipeline("waiting", {"steps": steps}))["id"]
        started_s = time.perf_counter()
        runs = [await client.create_pipeline_run(pipeline_id, each) for each in file_ids]
        await all_waiting.wait()
        waiting_s = time.perf_counter()
        await asyncio.gather(*(call_back() for _ in range(16)))
        for run in runs:
            assert (await client.wait_for_pipeline_run(run["id"]))["status"] == "succeeded"
    return (
        f"The requests took {waiting_s - started_s:.1f} s, "
        f"and the callbacks {time.perf_counter() - waiting_s:.1f} s"
    )
