"""A server with many connections starts another process for them, and still acts as one."""

import asyncio
import re
import signal
from contextlib import AsyncExitStack

import aiohttp
import psutil
import pytest

from api.server.helpers.pool import CONNECTIONS_EACH
from stepruntime.process.cores import core_count
from tests.support import boxes
from tests.support.api import Api, segment, until
from tests.support.media import clip, split

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.embedded_only,
    pytest.mark.skipif(core_count() < 2, reason="One core needs one process."),
]


@pytest.fixture
def rate_per_s():
    return 1000


@pytest.fixture
def environment(environment, rate_per_s, monkeypatch):
    monkeypatch.setenv("FRAGLINE_KEY_REQUESTS_PER_S", str(rate_per_s))
    return environment


@pytest.fixture
async def pair(deployment):
    """An API on a connection to the server, one on a connection to a helper, and that helper."""
    (server,), apis = deployment.servers, []
    async with AsyncExitStack() as stack:
        for _ in range(CONNECTIONS_EACH + 1):
            connector = aiohttp.TCPConnector(limit=1, keepalive_timeout=60)
            session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
            async with session.get(f"{server.url}/healthz", raise_for_status=True):
                apis.append(Api(session, server.url, deployment.api.key))
        helper = psutil.Process(int((await server.has_logged(r"requests, with the id (\d+)"))[1]))
        assert len(helper.net_connections("tcp")) == 1
        yield apis[0], apis[-1], helper


async def counted(api, name):
    async with api.session.get(f"{api.url}/metrics") as response:
        return sum(map(float, re.findall(rf"^{name}.* (\S+)$", await response.text(), re.M)))


async def has_ended(process):
    async def look():
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE

    await until(look)


async def test_a_file_goes_through_both_and_each_tells_of_all(pair):
    own, other, _ = pair
    init, bodies = split(data := clip(audio=False))
    run_id = await own.start(
        {"frames": segment("sample_frames")}, file_id := await own.new_file(init)
    )
    for number, body in enumerate(bodies):
        (await (own, other)[number % 2].put_fragment(file_id, number, body)).ok(200)
    await other.seal(file_id, len(bodies))
    await other.has_each_window_once(run_id, {"frames": 3})
    assert await other.content(file_id) == data
    for api in (own, other):
        assert await counted(api, "fragline_verified_fragments_total") == len(bodies)
        async with api.session.get(f"{api.url}/readyz") as response:
            assert (await response.json())["status"] == "ready"


@pytest.mark.parametrize("rate_per_s", [0.5])
async def test_a_keys_rate_is_one_for_both(pair):
    own, other, _ = pair
    for _ in range(5):  # which is all that ten seconds allow
        (await other.get("/files")).ok()
    await asyncio.sleep(0.6)  # no request can show that the count has come without adding to it
    assert (await own.get("/files")).refusal == (429, "rate_limited")


async def test_the_server_outlives_a_helper_and_keeps_its_counts(deployment, pair):
    own, other, helper = pair
    file_id, bodies = await other.new_file(boxes.init()), boxes.seconds(2)
    await other.put_fragments(file_id, bodies[:1])
    assert await counted(own, "fragline_verified_fragments_total") == 1
    helper.kill()
    await deployment.servers[0].has_logged("for requests ended with status -9")
    await deployment.api.put_fragments(file_id, bodies[1:], first=1)
    assert await counted(own, "fragline_verified_fragments_total") == 2


async def test_a_helper_ends_with_a_server_that_is_killed(deployment, pair):
    await deployment.servers[0].stop(signal.SIGKILL)
    await has_ended(pair[2])


async def test_a_helper_finishes_its_request_when_the_server_is_stopped(deployment, pair):
    (server,), (own, other, helper) = deployment.servers, pair
    file_id, body = await other.new_file(boxes.init()), boxes.muxed(0)
    before = await counted(own, "fragline_received_bytes_total")

    async def has_begun():
        return await counted(own, "fragline_received_bytes_total") > before

    async def chunks():
        yield body[:50]
        await until(has_begun)
        server.process.terminate()
        await server.has_logged("Stopping")
        yield body[50:]

    (await other.put(f"/files/{file_id}/fragments/0", body, chunks())).ok(200)
    assert await server.process.wait() == 0
    await has_ended(helper)
