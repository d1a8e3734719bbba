"""The ceiling for ingest: an aiohttp handler that only hashes a body and syncs it to a file."""

import asyncio
import hashlib
import os
import socket
import uuid
from pathlib import Path

from aiohttp import web


def _keep(chunks: list[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    with Path(os.environ["FRAGLINE_DATA"], uuid.uuid4().hex).open("wb", buffering=0) as file:
        os.writev(file.fileno(), chunks)
        os.fsync(file.fileno())
    return digest.hexdigest()


async def _put(request: web.Request) -> web.Response:
    chunks = [chunk async for chunk, _ in request.content.iter_chunks()]
    return web.Response(text=await asyncio.to_thread(_keep, chunks))


if __name__ == "__main__":
    app = web.Application(handler_args={"read_bufsize": 1 << 18})
    app.router.add_put("/{path:.*}", _put)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, access_log=None, print=None)
