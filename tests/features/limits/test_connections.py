import asyncio
import resource
from contextlib import AsyncExitStack, closing

import pytest

from tests.support import boxes
from tests.support.api import digest_header
from tests.support.processes import ALL_IN_ONE, Deployment

pytestmark = [pytest.mark.embedded_only, pytest.mark.fresh_interpreters]

SOFT_LIMIT = 100


@pytest.mark.usefixtures("environment")
async def test_a_server_holds_more_uploads_than_its_soft_limit_on_open_files(tmp_path):
    limits, init = resource.getrlimit(resource.RLIMIT_NOFILE), boxes.init()
    async with AsyncExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (SOFT_LIMIT, limits[1]))
        try:
            deployment = await stack.enter_async_context(Deployment(tmp_path, ALL_IN_ONE))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        file_id = await deployment.api.new_file(init)
        headers = digest_header(init) | {"Authorization": f"Bearer {deployment.api.key}"}
        headers |= {"Host": "127.0.0.1", "Content-Length": len(init)}
        head = "".join(f"{name}: {text}\r\n" for name, text in headers.items())
        for _ in range(2 * SOFT_LIMIT):
            reader, writer = await asyncio.open_connection("127.0.0.1", deployment.servers[0].port)
            stack.enter_context(closing(writer))
            writer.write(f"PUT /api/v1/files/{file_id}/init HTTP/1.1\r\n{head}\r\n".encode() + init)
            assert await asyncio.wait_for(reader.readline(), 30) == b"HTTP/1.1 200 OK\r\n"
