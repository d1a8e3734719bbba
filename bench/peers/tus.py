"""The two reference tus servers, each storing to local files. Neither hashes nor syncs.

A server's `url` is where uploads are created.
"""

from collections.abc import AsyncIterable
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

import aiohttp

from bench.harness.servers import DATA, Server, running
from bench.peers.programs import PEERS, program

_VERSION = {"Tus-Resumable": "1.0.0"}


def tusd() -> AbstractAsyncContextManager[Server | None]:
    found = program("tusd")
    if found is None:
        return nullcontext()
    quiet = ("-verbose=false", "-expose-metrics=false", "-disable-cors")
    return running(found, "-host=127.0.0.1", "-port=0", *quiet, "-upload-dir", DATA)


def node_tus() -> AbstractAsyncContextManager[Server | None]:
    node, modules = program("node"), PEERS / "node_modules"
    if node is None or not (modules / "@tus/server").exists():
        return nullcontext()
    variables = {"NODE_PATH": str(modules), "NODE_ENV": "production"}
    return running(node, Path(__file__).with_name("tus_server.cjs"), DATA, variables=variables)


async def tus_upload(server: Server, size_bytes: int, bodies: AsyncIterable[bytes]) -> Path:
    """Sends one PATCH for each body, as it comes. Gives the file that the server stored."""
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        url, offset = await create_upload(session, server, size_bytes), 0
        async for body in bodies:
            async with session.patch(url, data=memoryview(body), headers=patch_headers(offset)):
                offset += len(body)
    stored = stored_file(server, url)
    assert stored.stat().st_size == size_bytes
    return stored


async def create_upload(session: aiohttp.ClientSession, server: Server, size_bytes: int) -> str:
    headers = _VERSION | {"Upload-Length": str(size_bytes)}
    async with session.post(server.url, headers=headers, raise_for_status=True) as response:
        return response.headers["Location"]


def patch_headers(offset: int) -> dict[str, str]:
    content = {"Content-Type": "application/offset+octet-stream", "Upload-Offset": str(offset)}
    return _VERSION | content


def stored_file(server: Server, upload_url: str) -> Path:
    return server.data / upload_url.rpartition("/")[2]
