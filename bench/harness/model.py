"""A stand-in for a user's model on loopback, and footage to call it on."""

import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import web

from bench.harness.servers import FRAGLINE
from fragline import AsyncClient

CALLING_LOOPBACK = (*FRAGLINE, "--allow-private-endpoints")


@asynccontextmanager
async def model_url(answer: Callable[[web.Request], Awaitable[web.Response]]) -> AsyncIterator[str]:
    app = web.Application()
    app.router.add_post("/", answer)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def each_second(step_type: str, **fields: Any) -> dict[str, Any]:
    return {"type": step_type, "granularity": {"mode": "segment", "window_ms": 1000}, **fields}


def calling(endpoint_id: str, max_concurrency: int = 8, **fields: Any) -> dict[str, Any]:
    options = {"endpoint_id": endpoint_id, "max_concurrency": max_concurrency}
    return each_second("endpoint", **{"with": options}, **fields)


async def upload_copies(client: AsyncClient, video: Path, count: int) -> list[str]:
    content, room = await asyncio.to_thread(video.read_bytes), asyncio.Semaphore(8)

    async def upload() -> str:
        async with room:
            result = await client.upload_fragmented(io.BytesIO(content), filename=video.name)
            return result.file["id"]

    return await asyncio.gather(*(upload() for _ in range(count)))


async def open_with_run(client: AsyncClient, pipeline_id: str) -> tuple[str, str]:
    """The ids of a new file, and of a run that waits for its fragments."""
    file_id = (await client.create_fragmented_file("bench.mp4"))["id"]
    return file_id, (await client.create_pipeline_run(pipeline_id, file_id))["id"]
