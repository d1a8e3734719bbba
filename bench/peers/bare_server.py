"""The ceiling: an aiohttp handler that only hashes a body and syncs it to a file.

Given a URL, it then also posts the file's id and the fragment's number there.
"""

import asyncio
import hashlib
import os
import socket
import sys
import uuid
from pathlib import Path

import aiohttp
from aiohttp import web


def _keep(chunks: list[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    with Path(os.environ["FRAGLINE_DATA"], uuid.uuid4().hex).open("wb", buffering=0) as file:
        os.writev(file.fileno(), chunks)
        os.fsync(file.fileno())
    return digest.hexdigest()


async def _serve(endpoint_url: str | None = None) -> None:
    async def put(request: web.Request) -> web.Response:
        chunks = [chunk async for chunk, _ in request.content.iter_chunks()]
        digest = await asyncio.to_thread(_keep, chunks)
        if endpoint_url:
            file_id, number = request.match_info.values()
            told = {"file": {"id": file_id}, "window": {"index": int(number)}}
            async with session.post(endpoint_url, json=told) as answer:
                await answer.read()
        return web.Response(text=digest)

    app = web.Application(handler_args={"read_bufsize": 1 << 18})
    app.router.add_put("/api/v1/files/{file_id}/fragments/{number}", put)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, backlog=1024).start()
        print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
